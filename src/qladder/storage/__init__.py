"""The file format: its container, its schema, and saving and reading."""
