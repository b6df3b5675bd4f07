"""Training and evaluating agetool's models.

Training from packs needs neither PyAV nor InsightFace. Only `data/photo_*.py` import them.
"""
