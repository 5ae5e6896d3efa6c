"""Reading tables as people keep them, and the models and policies in them."""
