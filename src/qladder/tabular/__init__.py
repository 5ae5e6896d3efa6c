"""Learning a table of values from experience."""
