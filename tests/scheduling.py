"""Which tests share a worker, and in what order they run, so that nothing is trained or compiled twice."""

import gc

import pytest

from tests.compiling import is_pure

# These start first, and leave the short files to even out the workers at the end.
LONG = ("tests/qlayers/biometrics/", "tests/test_notebooks", "tests/crf/", "tests/stored/", "tests/test_in_memory")
LONG += ("tests/test_guides", "tests/test_package", "tests/test_portability", "tests/qlayers/runs/test_devices")


def _group(item):
    """A file's tests share its trained runs. The tests of a package's pure functions share their compilations."""
    file = item.nodeid.partition("::")[0]
    if is_pure(item):
        return "pure-crf" if "crf" in file else "pure-qlayers"
    return "stored" if file.startswith("tests/stored/") else file


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (not is_pure(item), not item.nodeid.startswith(LONG)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))


def pytest_sessionstart():
    gc.set_threshold(20_000)  # tracing makes millions of small objects, and JAX's caches keep many


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()  # or pytest goes through them five more times
