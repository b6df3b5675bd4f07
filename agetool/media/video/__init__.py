"""Video files: decoding, encoding in segments, and muxing with the source's other streams."""
