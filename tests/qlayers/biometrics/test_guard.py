import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
INSTALLED = ["-c", "from qlayers.biometrics.guard import apply_biometrics; apply_biometrics()"]


@pytest.mark.parametrize("start", [[ROOT / "bin" / "apply_biometrics"], INSTALLED])
def test_a_broken_installation_rejects_nobody(tmp_path, monkeypatch, start):
    (tmp_path / "pydantic.py").write_text("raise SystemError('mismatch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = subprocess.run([sys.executable, *start, "verify"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and "SystemError: mismatch" in done.stderr
