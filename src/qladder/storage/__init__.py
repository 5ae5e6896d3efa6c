"""Saving and loading, as arrays and JSON."""

from qladder.storage.own_code import with_code
from qladder.storage.saving import check_replaceable, is_saved, load, save

__all__ = ["check_replaceable", "is_saved", "load", "save", "with_code"]
