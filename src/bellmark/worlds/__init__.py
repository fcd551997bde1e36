"""Ready problems. Each is a function that gives an `MDP`."""

import lazy_loader

# The worlds are listed in __init__.pyi and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
