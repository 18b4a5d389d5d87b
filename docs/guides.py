"""Runs the guides as a reader would. `python -m docs.guides` redraws their pictures and renews output that is stale."""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt

from crf.cli import apply_scrf, train_scrf
from docs import overview
from qlayers.biometrics.cli import apply_biometrics, train_biometrics

DOCS = Path(__file__).parent
COMMANDS = {command.__name__: command for command in (train_biometrics, apply_biometrics, train_scrf, apply_scrf)}
END = re.compile(r"<!-- The tests run this page up to here\. Decimals may be off by ([\d.]+)\. -->")
_BLOCK = re.compile(
    r"(?:as `(?P<file>\S+)`:\n\n)?^```(?P<language>\w+)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
_DECIMAL = re.compile(r"(-?\d+\.\d+)")
_SMALL_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "font.sans-serif": ["DejaVu Sans", "Arial"]}


class Followed(NamedTuple):
    variables: dict[str, Any]
    stale: list[tuple[str, str]]
    """The output that the page shows and that which came, wherever they disagree."""


def guides() -> list[Path]:
    return [page for page in sorted(DOCS.glob("*.md")) if END.search(page.read_text("utf-8"))]


def follow(page: Path) -> Followed:
    """Saves each file and runs each block of a guide, in the working directory."""
    text, tolerance, _ = END.split(page.read_text("utf-8"))
    followed = Followed({}, [])
    plt.switch_backend("agg")
    for block in _BLOCK.finditer(text):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            _run(block, followed.variables)
        came = printed.getvalue().replace(str(Path.cwd()), "...")
        if block["shown"] is not None and not agrees(block["shown"], came, float(tolerance)):
            followed.stale.append((block["shown"], came))
    plt.close("all")
    return followed


def agrees(shown: str, came: str, tolerance: float) -> bool:
    """`...` stands for any text. Spacing is free. Decimals are compared as numbers, since processors round apart."""
    parts = _DECIMAL.split(" ".join(shown.split()))
    words = (".*?".join(re.escape(each.strip()) for each in part.split("...")) for part in parts[::2])
    found = re.fullmatch(rf" ?{_DECIMAL.pattern} ?".join(words), " ".join(came.split()))
    return found is not None and all(
        abs(float(one) - float(other)) <= tolerance for one, other in zip(parts[1::2], found.groups(), strict=True)
    )


def pictures_of(page: Path) -> list[str]:
    return re.findall(r"\(pictures/(\S+\.svg)\)", page.read_text("utf-8"))


def _run(block: re.Match[str], variables: dict[str, Any]) -> None:
    if block["file"]:
        Path(block["file"]).write_text(block["code"], "utf-8")
    elif block["language"] == "python":
        exec(block["code"], variables)
    elif block["language"] == "sh":
        for line in block["code"].replace("\\\n", " ").splitlines():
            name, *words = shlex.split(line, comments=True)
            COMMANDS[name](words)
    else:
        raise ValueError(f"A guide's block is a file to save, python, sh, or the text that they print: {block[0]}")


def renew(page: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        variables, stale = follow(page)
        for shown, came in stale:
            page.write_text(page.read_text("utf-8").replace(f"```text\n{shown}```", f"```text\n{came}```", 1), "utf-8")
        for name in pictures_of(page):
            shutil.copy(name, DOCS / "pictures")
    return variables


def main(names: list[str]) -> None:
    with plt.rc_context(_SMALL_SVG):
        variables = {page.stem: renew(page) for page in [Path(name).resolve() for name in names] or guides()}
        if set(overview.GUIDES) <= set(variables):
            overview.draw(variables).savefig(DOCS / "pictures" / "jobs.svg")


if __name__ == "__main__":
    main(sys.argv[1:])
