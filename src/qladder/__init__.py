"""Solve and learn sequential decision problems.

The public names are listed in `__init__.pyi`. Each loads on first use, so that a small job does not
wait for what it does not need.
"""

import lazy_loader

from qladder._registration import register_environments
from qladder.runtime import forks as _forks  # noqa: F401  (it must see every fork)

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_environments()
