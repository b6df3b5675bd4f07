"""One file of a numbered sequence: read at its own depth, and written in its own format."""
