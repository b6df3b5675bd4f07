"""Unwrapping a face, deciding its look and rendering it. Arrays in, arrays out."""
