"""Linear algebra: the equations of a fixed policy, and the long run of a chain."""
