"""The shipped weights, installed as agetool.weights."""
