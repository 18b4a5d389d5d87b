"""The device, the system and the versions, as a report needs them."""

import contextlib
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

import jax

from qlayers.kernels.choice import available
from qlayers.kernels.library import instruction_set
from qlayers.runs.devices import describe_device
from qlayers.runs.versions import version_of


class Machine(NamedTuple):
    """`platform` is JAX's name for the kind of device, and `paths` are those that can run on it."""

    platform: str
    paths: tuple[str, ...]
    description: list[str]


def this_machine() -> Machine:
    device = jax.local_devices()[0]
    versions = (f"{name} {version_of(name)}" for name in ("qlayers-crf", "jax", "jaxlib", "flax"))
    description = [
        describe_device(),
        f"Processor: {_processor()}, {os.cpu_count()} cores",
        f"System: {platform.platform()}",
        f"Versions: Python {platform.python_version()}, {', '.join(versions)}",
        f"C++ kernels for the CPU: {instruction_set() or 'not built'}",
    ]
    if device.platform != "cpu":
        description.append(f"Runtime: {' '.join(device.client.platform_version.split())}")
    description += [f"{name}: {os.environ[name]}" for name in ("JAX_PLATFORMS", "XLA_FLAGS") if os.environ.get(name)]
    return Machine(device.platform, available(), description)


def _processor() -> str:
    with contextlib.suppress(OSError):  # Python has no name for it on Linux
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8")):
            return named[1]
    return platform.processor() or platform.machine()
