"""The torch modules, and storing and loading their weights."""
