"""Photos. Edited pixels go into a copy of the source file, so that all else in it is kept."""
