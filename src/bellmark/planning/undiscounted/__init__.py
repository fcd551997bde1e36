"""Solvers for `Total`, `Reach` and `Average`. Start at total.py and average.py."""
