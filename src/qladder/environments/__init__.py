"""A model, a log, Gymnasium or JAX behind one interface, with the loops that play episodes."""
