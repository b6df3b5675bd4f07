"""What can be read from one picture: boxes, meshes, parts, age and identity."""
