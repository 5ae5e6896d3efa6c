"""Making a model, a log or a policy from arrays, functions and files."""
