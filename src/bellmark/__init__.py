"""Bellmark: sequential decisions, from a table to a certified optimal policy."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `--help` needs no Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
