"""The ways in: arrays, tables, functions, logs, beliefs, and environments."""
