"""Pictures. Each draws on the Matplotlib axes given, or on new ones, and returns them."""

from qladder.views.figures import curves, path, policy

__all__ = ["curves", "path", "policy"]
