"""Reading a log of past decisions, and estimating a model from it."""
