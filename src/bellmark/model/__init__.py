"""Models, policies and criteria: what every other package works on."""
