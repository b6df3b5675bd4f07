"""The training loop that all models share, with its recipes, checkpoints and logs."""
