"""The cache of parsed recordings, against reading without it."""

import contextlib
import dataclasses
import gzip
import os
import resource
import signal
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

from qlayers import gaze
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import StorageWarning, noting
from qlayers.gaze.loading import cache, opening, overflow
from qlayers.gaze.loading.cache_keys import code_key
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.loading.given import read_given
from qlayers.gaze.loading.opening import Opener
from qlayers.gaze.loading.overflow import Overflow
from qlayers.gaze.settings import DEFAULT_SETTINGS, GazeSettings
from tests.diem_files import write_diem
from tests.eyelink_files import write_eyelink
from tests.gazecom_files import write_gazecom
from tests.qlayers.gaze.readers.test_vendors import write_bids

pytestmark = pytest.mark.usefixtures("in_tmp_path")
DATA = Path("data")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QLAYERS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "recordings"


@pytest.fixture
def files(in_tmp_path):
    return write_diem(DATA, people=2)


@pytest.fixture
def warned():
    """Gives every warning about storage so far, repeated or not."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield lambda: [str(each.message) for each in caught if each.category is StorageWarning]


def contents(source=DATA, **options):
    """What reading says, and what it gives."""
    with noting() as notes:
        dataset = read_dataset(source, **options)
    return list(notes), [dataclasses.asdict(each) for each in dataset.recordings]


def parsed_in_reading(source=DATA, **options):
    """The names of the files that were parsed. The result must be that of reading without the cache."""
    names, parse = [], Opener.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Opener, "open", lambda self, file, *rest: names.append(file.name) or parse(self, file, *rest))
        found = contents(source, **options)
    assert_equal(found, contents(source, cached=False, **options))
    return names


@contextlib.contextmanager
def full_disk(size):
    """The system refuses to let any file grow past `size`."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("even", [True, False])
def test_a_second_reading_parses_nothing_and_gives_the_same(files, folder, even, warned):
    write_eyelink(DATA, people=1, seconds=1), write_gazecom(DATA, people=1, seconds=1), write_bids(DATA)
    files[0].write_text(files[0].read_text()[:-20])
    before = sorted(DATA.rglob("*"))
    assert len(parsed_in_reading(labelled=False, even=even)) == 8
    assert not parsed_in_reading(labelled=False, even=even)
    with pytest.warns(InputWarning, match="cut short"):
        dataset = read_dataset(DATA, labelled=False, even=even)
    assert not warned()
    assert len({id(each.samples.base) for each in dataset.recordings}) == 1  # one mapping for all
    (stored,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, stored.stat().st_mode & 0o777) == (0o700, 0o600)
    assert sorted(DATA.rglob("*")) == before


def test_only_a_changed_file_is_parsed_again_and_a_removed_one_leaves(files, folder):
    gone = read_dataset(DATA).recordings[1].samples.tobytes()
    status = files[0].stat()
    files[0].write_bytes(files[0].read_bytes().replace(b".1\t", b".2\t"))
    os.utime(files[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert parsed_in_reading() == [files[0].name]
    (stored,) = folder.iterdir()
    assert gone in stored.read_bytes()
    files[1].unlink()
    assert not parsed_in_reading() and gone not in stored.read_bytes()


def test_a_file_that_changes_while_it_is_parsed_is_not_stored(files, monkeypatch):
    original, parse = files[0].read_bytes(), Opener.open
    with monkeypatch.context() as patch:
        changed = original.replace(b".1\t", b".2\t")
        patch.setattr(Opener, "open", lambda *arguments: files[0].write_bytes(changed) and parse(*arguments))
        read_dataset(DATA)
    files[0].write_bytes(original)
    assert parsed_in_reading() == [files[0].name]


def test_other_settings_or_other_code_parse_again(files, monkeypatch, warned):
    read_dataset(DATA)
    assert not parsed_in_reading(settings=GazeSettings(reading={"skip_bad_files": True}))
    assert len(parsed_in_reading(settings=GazeSettings(screen={"distance_mm": 60}))) == 4
    assert len(parsed_in_reading(settings=GazeSettings(reading={"names": "{subject}_{session}.txt"}))) == 4
    monkeypatch.setattr(opening, "CODE_KEY", bytes(32))
    assert len(parsed_in_reading()) == 4 and not warned()


def test_code_counts_in_every_package_and_subfolder():
    sources = [Path("one/a.py"), Path("one/readers/b.py"), Path("one/readers/deeper/c.py"), Path("other/d.py")]
    keys = []
    for text in ("x = 1\n", "x = 2\n"):
        for source in sources:
            source.parent.mkdir(parents=True, exist_ok=True)
            source.write_text(text)
            keys.append(code_key(Path("one"), Path("other")))
    Path("one/readers/b.pyc").write_text("no source")
    assert len(set(keys)) == 8 and code_key(Path("one"), Path("other")) == keys[-1]


def test_the_files_beside_a_bids_table_count():
    write_bids(DATA)
    read_dataset(DATA)
    run = "sub-007/beh/sub-007_task-read_recording"
    for name, content in {
        "sub-007/task-read_events.json": b'{"StimulusPresentation": {"ScreenDistance": 0.7}}',
        f"{run}-eye2_physio.tsv.gz": gzip.compress(b"100\t1\t1\n102\t2\t2\n104\t3\t3\n106\t4\t4\n"),
        f"{run}-eye1_physioevents.tsv.gz": gzip.compress(b"100\t4\tsaccade\tn/a\n"),
    }.items():
        (DATA / name).write_bytes(content)
        assert len(parsed_in_reading()) == 1


def test_a_manifests_rows_count_and_its_faults_come_again(files):
    manifest, (one, other) = Path("manifest.csv"), files[:2]
    manifest.write_text(f"path,subject,start,end\n{one},a,0,1\n{other},b,,\n{one},c,2,90\n")
    assert len(parsed_in_reading(manifest)) == 2 and not parsed_in_reading(manifest)
    manifest.write_text(manifest.read_text().replace(",b,", ",d,"))
    assert parsed_in_reading(manifest) == [other.name]
    manifest.write_text(manifest.read_text().replace(",2,90", ",80,90"))
    for _ in range(2):
        with pytest.raises(InputError, match=r"line 4: .* has no gaze"):
            read_dataset(manifest)
    assert parsed_in_reading(manifest, settings=GazeSettings(reading={"skip_bad_files": True})) == [one.name]


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda content: b"", 4),
        (lambda content: bytes(len(content)), 4),
        (lambda content: content[:-100], 1),
        (lambda content: content[:-1000] + b"damage" + content[-994:], 1),
        (lambda content: content + b"\xff" * 100, 0),
    ],
)
def test_a_damaged_cache_is_named_and_rebuilt(files, folder, warned, damage, lost):
    read_dataset(DATA)
    (stored,) = folder.iterdir()
    stored.write_bytes(damage(stored.read_bytes()))
    assert len(parsed_in_reading()) == lost and not parsed_in_reading()
    (warning,) = warned()
    assert f"{stored} is damaged" in warning


@pytest.mark.parametrize("room", [0, 10_000])
def test_a_full_disk_is_named_and_given_back(files, folder, warned, room):
    with full_disk(room):
        assert len(parsed_in_reading()) == 4
    assert not list(folder.iterdir())
    read_dataset(DATA)
    files[0].write_text(files[0].read_text()[:-20])
    with full_disk(room):
        assert len(parsed_in_reading()) == 1
    assert sum("cannot write to the cache" in each for each in warned()) == 2 and len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(("place", "warning"), [("", ""), ("data/cache", "inside the data"), ("file", "cannot write")])
def test_reading_goes_without_a_cache_that_is_off_or_misplaced(files, monkeypatch, warned, place, warning):
    Path("file").touch()
    before = sorted(Path().rglob("*"))
    monkeypatch.setenv("QLAYERS_CACHE", place)
    assert len(parsed_in_reading()) == 4 and sorted(Path().rglob("*")) == before
    assert warning in "".join(warned()) and len(warned()) == bool(warning)


@pytest.mark.parametrize("meanwhile", ["reads", "clears"])
def test_another_reader_may_come_in_between(files, folder, monkeypatch, warned, meanwhile):
    finish, readings = cache.RecordingCache.finish, []

    def interrupted(self):
        monkeypatch.setattr(cache.RecordingCache, "finish", finish)
        (partial,) = folder.iterdir()
        readings.append(contents()) if meanwhile == "reads" else partial.unlink()
        return finish(self)

    monkeypatch.setattr(cache.RecordingCache, "finish", interrupted)
    readings.append(contents())
    assert len(parsed_in_reading()) == 4 * (meanwhile == "clears") and len(list(folder.iterdir())) == 1
    for reading in readings:
        assert_equal(reading, contents(cached=False))
    assert not warned()


def test_the_oldest_files_go(files, folder, monkeypatch):
    folder.mkdir(parents=True)
    days = {"month.gaze": 31, "week.gaze": 7, "day.gaze": 1, "killed.partial": 1, "busy.partial": 0, "mine.txt": 99}
    for name, age in days.items():
        (folder / name).write_bytes(bytes(100_000))
        os.utime(folder / name, (time.time() - age * 86_400,) * 2)
    for limit, left in {
        10**9: {"week.gaze", "day.gaze", "busy.partial", "mine.txt"},
        250_000: {"day.gaze", "busy.partial", "mine.txt"},
        0: {"busy.partial", "mine.txt"},
    }.items():
        monkeypatch.setattr(cache, "MOST_BYTES", limit)
        read_dataset(DATA)
        assert {file.name for file in folder.iterdir()} & days.keys() == left
    assert not parsed_in_reading()


def test_what_a_gallery_or_a_notebook_reads_is_not_cached(files, folder):
    recordings = read_given([DATA, files[0]], DEFAULT_SETTINGS).recordings + gaze.read(DATA)
    assert len(recordings) == 9 and all(each.samples.flags.writeable for each in recordings)
    assert not folder.parent.exists()


def test_arrays_overflow_into_files_without_a_name(folder, monkeypatch, warned):
    monkeypatch.setattr(overflow, "IN_MEMORY", 100), monkeypatch.setattr(overflow, "_SHEET", 256)
    arrays = [np.arange(5.0), np.ones((3, 7), np.float32).cumsum(1).T, np.arange(3) > 0, np.arange(9), np.arange(99.0)]
    kept = list(map(Overflow(), arrays))
    assert_equal(kept, arrays)
    assert [each.flags.writeable for each in kept] == [True, False, False, False, False] and not list(folder.iterdir())
    with full_disk(300):
        kept = list(map(Overflow(), arrays * 2))
    assert_equal(kept, arrays * 2)
    assert sum("cannot write to the cache" in each for each in warned()) == 1
