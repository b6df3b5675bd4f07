"""Pictures as planes of samples, windows on them, filters and affine geometry."""
