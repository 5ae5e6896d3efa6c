"""`compare`: its runs, where they are done, and where they are stored."""
