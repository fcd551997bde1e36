"""Logs of decisions, and the policies that are judged on them, from tables."""
