"""What `compare` is made of: its runs, where they are done, and where they are kept."""
