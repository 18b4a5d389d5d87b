"""Hatch's hook, by which `pip install` compiles the kernels. Without a compiler, the package installs without them."""

import runpy
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compiling = runpy.run_path(str(Path(self.root, "qlayers/kernels/compiling.py")))
        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self.root if version == "editable" else self._scratch.name)
        try:
            libraries = compiling["compile_into"](folder)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The C++ kernels are left out, so the CPU will take the slower path: {error}")
            return
        if version != "editable":
            build_data["force_include"] |= {str(folder / library): library.as_posix() for library in libraries}
            # The libraries use nothing of Python's, so one wheel serves all its versions.
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
