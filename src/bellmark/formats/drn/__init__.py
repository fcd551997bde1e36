"""Storm's explicit format, DRN: a header, then a line for each state, action and transition."""
