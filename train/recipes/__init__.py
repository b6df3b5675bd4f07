"""The training recipes, installed as agetool.recipes."""
