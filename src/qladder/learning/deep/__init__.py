"""Deep Q-networks, on JAX."""
