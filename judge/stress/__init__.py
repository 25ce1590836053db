"""Perturbed texts and corrupted images, and what they do to a judge or a retriever.

The public API is listed in __init__.pyi.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
