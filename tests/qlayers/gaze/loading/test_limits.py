"""Files and rates that would fill the memory are refused."""

import gzip
import lzma
import zlib
from pathlib import Path

import numpy as np
import pytest

from qlayers import gaze
from qlayers.files.errors import InputError
from qlayers.gaze.resampling import resample
from tests.qlayers.gaze.loading.test_reading import PLAIN

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", lambda: b"time,x,y\n0,1,1\n31536000000,1,1\n", "gives no rate"),
        ("a.csv", lambda: b"time,x,y\n0,1,1\n1,1,1\n2,1,1\n31536000000,1,1\n", "gaps in time"),
        (
            "S_1001_S1_TEX.csv",
            lambda: b"n,x,y\n" + b"".join(b"%d,1,1\n" % (n // 3 * 59_000 + n) for n in range(900)),
            "gaps",
        ),
        ("a.csv.gz", lambda: gzip.compress(b"0" * 3 * 10**6), "line 1: the line is longer"),
        ("a.asc.gz", lambda: gzip.compress((b"#" * 9999 + b"\n") * 100) * 40, "unpacks to over 200 times"),
        ("a.asc.xz", lambda: lzma.compress((b"#" * 9999 + b"\n") * 100) * 40, "unpacks to over 200 times"),
        ("a.csv", lambda: b"time,x,y" + b",a" * 10_000 + b"\n", "10,000 columns"),
        (
            "a.mat",
            lambda: b" " * 124 + b"\0\1IM\x0f\0\0\0\x10\0\0\0" + zlib.compress(b"\x0e\0\0\0\0\0\0\x10"),
            "unpacks",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(name, content, expected):
    Path(name).write_bytes(content())
    with pytest.raises(InputError, match=rf"{name}.*{expected}"):
        gaze.read(name, settings=PLAIN)


def test_resampling_has_a_limit():
    with pytest.raises(InputError, match="100,000,000 samples"):
        resample(gaze.from_arrays(np.ones(200_000), np.ones(200_000), rate=5), 5000)


@pytest.mark.parametrize("even", [True, False])
def test_the_limit_on_gaps_is_for_the_whole_file(even):
    rows = "".join(f"{time},1,2,{trial}\n" for trial in range(60) for time in (0, 1, 2, 3, 9_000_000))
    Path("a.csv").write_text("time,x,y,n\n" + rows)
    with pytest.raises(InputError, match=r"a\.csv: the gaps in time would add 539,999,760"):
        gaze.read("a.csv", settings=PLAIN | {"columns.trial": "n"}, even=even)


@pytest.mark.parametrize("padding", [0, 3_000_000])
def test_a_bomb_is_refused_before_it_is_parsed(padding):
    """Bytes that do not pack keep the whole file under the highest compression."""
    rows, noise = gzip.compress(b"0,1,1\n" * 500_000), np.random.default_rng(0).bytes(padding)
    Path("a.csv.gz").write_bytes(gzip.compress(b"time,x,y\n") + rows * 200 + gzip.compress(noise, 0))
    with pytest.raises(InputError, match=r"a\.csv\.gz: this unpacks to"):
        gaze.read("a.csv.gz", settings=PLAIN)
