"""Detecting, meshing, tracking, parsing and reading faces. Knows nothing of files."""
