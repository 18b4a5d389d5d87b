from .loading.given import read
from .readers.frames import from_arrays, from_frame, to_frame
from .recording import Recording
from .screen import Screen
from .simulator import simulate

__all__ = ["Recording", "Screen", "from_arrays", "from_frame", "read", "simulate", "to_frame"]
