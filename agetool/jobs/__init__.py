"""A clip, a photo, a folder, a preview: the only code that knows the whole flow."""
