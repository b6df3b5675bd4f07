"""Decoding, encoding, muxing and photos. Knows nothing of faces."""
