"""One training task for each model: its samples, losses and held-out figures."""
