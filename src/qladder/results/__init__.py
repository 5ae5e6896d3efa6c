"""What the verbs return, as plain data."""
