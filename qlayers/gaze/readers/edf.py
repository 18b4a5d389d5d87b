"""SR Research's EDF files, as the lines that edf2asc would write.

SR Research's library comes with `eyelinkio`. It prints, and may crash on a damaged file, so this module runs it in a
process of its own. The package's `read_edf` will not do: it drops the pauses, and refuses a change of eye or rate.
"""

import ctypes
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from qlayers.files.errors import InputError, lacks_extra

_SAMPLE, _MESSAGE, _RECORDING = 200, 24, 30
_EVENTS = {3: "SBLINK", 4: "EBLINK", 5: "SSACC", 6: "ESACC", 7: "SFIX", 8: "EFIX"}
_EYES = {1: (0,), 2: (1,), 3: (0, 1)}
_NO_LIBRARY = 3  # an exit status
_CONVERT = "convert it with SR Research's edf2asc and give the .asc file"


def is_eyelinks(file: Path) -> bool:
    """EEG has a format with the same ending."""
    try:
        with file.open("rb") as stream:
            return stream.read(100).startswith(b"SR_RESEARCH")
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Give the path of a readable file.", file) from None


def edf_chunks(file: Path) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first."""
    if not is_eyelinks(file):
        raise InputError("this is no EDF file of an EyeLink. Give the tracker's own file, unpacked.", file)
    if importlib.util.find_spec("eyelinkio") is None:
        raise lacks_extra("edf", file, _CONVERT)
    command, line = [sys.executable, "-P", "-m", __name__, str(file.absolute())], 1
    quiet: dict = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(os.path.realpath(each) for each in sys.path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment, **quiet) as process:
        assert process.stdout
        while text := process.stdout.read(10**6) + process.stdout.readline():
            yield line, text
            line += text.count("\n")
    if process.returncode == _NO_LIBRARY:
        raise InputError(f"the library in eyelinkio does not run on this computer, so {_CONVERT}.", file)
    if process.returncode:
        raise InputError(f"this EDF file is damaged or cut short. Copy it again, or {_CONVERT}.", file)


def _write(file: str, out: TextIO) -> int:
    try:
        from eyelinkio.edf import _edf2py as library
    except (OSError, ImportError, AssertionError):
        return _NO_LIBRARY
    fault = ctypes.c_int(1)
    opened = library.edf_open_file(os.fsencode(file), 2, 1, 1, ctypes.byref(fault))
    if not opened or fault.value:
        return 1
    eyes: tuple[int, ...] = ()
    while kind := library.edf_get_next_data(opened):
        item = library.edf_get_float_data(opened).contents
        if kind == _SAMPLE:
            x, y, pupil = item.fs.gx, item.fs.gy, item.fs.pa
            out.write(f"{item.fs.time}{''.join([f' {x[eye]:.1f} {y[eye]:.1f} {pupil[eye]:.1f}' for eye in eyes])}\n")
        elif kind in _EVENTS:
            out.write(f"{_EVENTS[kind]} {'LR'[item.fe.eye]} {item.fe.sttime} {item.fe.entime}\n")
        elif kind == _MESSAGE:
            out.write(f"MSG {item.fe.sttime} {_text(item.fe.message.contents)}\n")
        elif kind == _RECORDING and item.rec.state:
            eyes = _EYES[item.rec.eye]
            sides = " ".join(("LEFT", "RIGHT")[eye] for eye in eyes)
            out.write(f"START {item.rec.time} {sides}\nSAMPLES GAZE {sides} RATE {item.rec.sample_rate:.2f}\n")
        elif kind == _RECORDING:
            out.write(f"END {item.rec.time}\n")
    return 0


def _text(message: Any) -> str:
    content = ctypes.string_at(ctypes.addressof(message) + 2, max(message.len, 0))
    return " ".join(content.partition(b"\0")[0].decode("utf-8", "replace").split())


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as pipe:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # for what the library prints
        sys.exit(_write(sys.argv[1], pipe))
