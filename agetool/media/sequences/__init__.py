"""Numbered image sequences, with each frame read and written in its own format and depth."""
