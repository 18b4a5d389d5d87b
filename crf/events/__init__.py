"""Fixations, saccades, pursuits and more in raw gaze. `detect` needs no training; `train` learns from your labels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
