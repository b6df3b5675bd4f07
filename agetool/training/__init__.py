"""Data, losses, the loop and evaluation. Only `photos` imports av and insightface."""
