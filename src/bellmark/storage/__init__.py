"""Policies and runs, in and out of files."""
