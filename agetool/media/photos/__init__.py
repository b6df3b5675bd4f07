"""Photos: new pixels go into the old file, so that whatever else it held stays as it was."""
