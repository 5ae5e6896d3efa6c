"""Exact planning on a known model."""
