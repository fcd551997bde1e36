"""Off-policy evaluation: what a policy is worth, judged from a log of another's decisions."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
