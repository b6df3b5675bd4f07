"""Many files in one run: finding them, remembering what is done, and reporting on it."""
