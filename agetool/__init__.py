"""agetool."""
