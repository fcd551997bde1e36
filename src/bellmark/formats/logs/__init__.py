"""Logs of decisions, from tables."""
