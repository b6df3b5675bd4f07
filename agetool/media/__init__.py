"""Reading and writing video, photos and image sequences. Nothing here deals with faces."""
