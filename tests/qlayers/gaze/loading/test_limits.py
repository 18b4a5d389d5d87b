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
