"""Approximators as compiled code sees them."""
