"""Exact answers from a model, each with proven bounds."""
