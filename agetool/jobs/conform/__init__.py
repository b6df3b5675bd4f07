"""Ageing what an edit uses: reading its timeline, finding its media, and writing it anew."""
