"""Training, playing and comparing."""
