"""Results as HTML: a report to keep, and a short form for notebooks. Start at `outlines.py`."""
