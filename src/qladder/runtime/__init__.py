"""Errors, compiling, threads, memory, progress, text and files: what knows nothing of MDPs."""
