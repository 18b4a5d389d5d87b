"""Runs the tests that are marked `both_paths` in XLA and on the C++ kernels, and asserts which of them did the work."""

import pytest


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    if marked("both_paths") and not marked("no_kernel") and "float64" not in metafunc.fixturenames:
        metafunc.fixturenames.append("path")
        metafunc.parametrize("path", ["xla", "native"], indirect=True)


@pytest.fixture
def kernels():
    """For a test of the C++ kernels. CI makes sure that they are built."""
    from qlayers.kernels.choice import available  # not before the shape checker's import hook is in place

    if "native" not in available():
        pytest.skip("the C++ kernels are not built, or the device is no CPU")


@pytest.fixture
def path(request):
    from qlayers import use_kernels
    from qlayers.kernels.library import calls_so_far

    if request.param == "native":
        request.getfixturevalue("kernels")
    before = calls_so_far()
    with use_kernels(request.param):
        yield request.param
    assert ("native" if calls_so_far() > before else "xla") == request.param
