"""The model, policies, results and errors that every other layer shares."""
