"""Ways in: arrays, tables, functions, beliefs and Gymnasium."""
