"""Training data: packs, folders of photos, labels and augmentation."""
