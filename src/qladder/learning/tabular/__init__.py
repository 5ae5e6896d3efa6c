"""Learning a table of values. Each method has a file."""
