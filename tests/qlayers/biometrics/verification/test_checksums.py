"""A damaged gallery answers as before or is refused, and one of format 1 is migrated by its first change."""

import itertools
import sqlite3
import tarfile
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qlayers import InputError
from qlayers.biometrics import Gallery
from qlayers.biometrics.cli import apply_biometrics
from qlayers.biometrics.verification.gallery import tables
from qlayers.biometrics.verification.gallery.database import scrub, transaction
from qlayers.biometrics.verification.protocol.scoring import Templates
from qlayers.gaze.recording import Recording
from tests import stored
from tests.stored.asking import recording

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::qlayers.InputWarning")]
PATH, MODEL, SIZE = Path("people.db"), "f" * 64, 192
NAMES = ["007", "Zoë", *(f"person {number}" for number in range(28))]  # too many for one page
PAGE = 16384


def gaze_of(name):
    samples = np.random.default_rng(list(name.encode())).normal(size=(10, 2))
    return Recording(samples, ("x", "y"), 3.0, "", name)


GAZE = {name: gaze_of(name) for name in (*NAMES, "stranger")}


def templates(count, seed=0):
    rng = np.random.default_rng(seed)
    return Templates(rng.normal(size=(count, SIZE)), *rng.uniform(0.1, 60, (3, count)))


@pytest.fixture
def whole():
    with transaction(PATH, MODEL, write=True, create=True) as store:
        store.put(NAMES, templates(len(NAMES)))
        for name in NAMES:
            store.record(GAZE[name])
    with transaction(PATH, MODEL, write=True) as store:  # which leaves old rows' places free
        store.put(NAMES[:3], templates(3, seed=1))
    return PATH.read_bytes()


def read(store, subject=None):
    found = store.templates(SIZE, subject)
    return {name: [e.tobytes() for e in own] for names, each in found for name, *own in zip(names, *each, strict=True)}


def change(store):
    store.put(["new", NAMES[5]], templates(2, seed=2))
    store.record(gaze_of("new"))
    return store.remove(NAMES[1])


QUESTIONS = [
    lambda store: (store.revision(), store.subjects()),
    read,
    lambda store: [read(store, name) for name in GAZE],
    lambda store: [store.owner_of(each) for each in GAZE.values()],
]


def asked(question, write=False):
    try:
        with transaction(PATH, MODEL, write=write) as store:
            return question(store)
    except InputError as error:
        assert "damaged" in str(error)
        return None


def answers():
    """Each in a transaction of its own, so that no refusal covers for another. Then the same after a change."""
    before, changed = list(map(asked, QUESTIONS)), asked(change, write=True)
    after = [asked(question) if changed else None for question in (lambda store: store.subjects(), *QUESTIONS[1:])]
    return [*before, changed, *after]


def refusals_of_flips(whole, bits):
    """How many flips were refused. The others must change no answer."""
    PATH.write_bytes(whole)
    expected, refused = answers(), 0
    assert None not in expected
    for bit in bits:
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        PATH.write_bytes(flipped)
        found = answers()
        assert all(one is None or one == other for one, other in zip(found, expected, strict=True)), divmod(bit, 8)
        refused += None in found
    return refused


def bits_of(places):
    return [8 * int(place) + bit for place in places for bit in range(8)]


def test_no_flip_of_the_application_or_the_version_is_let_through(whole):
    bits = bits_of([*range(60, 64), *range(68, 72)])  # their places in SQLite's header
    assert refusals_of_flips(whole, bits) == len(bits)


@pytest.mark.parametrize("where", ["header", "page headers", "schema", "around names", "anywhere in use"])
def test_a_flipped_bit_changes_no_answer_or_is_refused(whole, where):
    values = np.frombuffer(whole, np.uint8)
    names = [place for place in range(len(whole)) if whole.startswith((b"person 1", MODEL.encode()), place)]
    places = {
        "header": range(108),
        "page headers": [page + offset for page in range(PAGE, len(whole), PAGE) for offset in range(14)],
        "schema": np.flatnonzero(values[120:PAGE]) + 120,
        "around names": [place + offset for place in names for offset in range(-16, 12)],
        "anywhere in use": np.flatnonzero(values),
    }[where]
    assert refusals_of_flips(whole, np.random.default_rng(0).choice(bits_of(places), 120, replace=False)) > 30


@pytest.mark.parametrize(
    "damage, questions",
    [
        ("DELETE FROM people WHERE subject = '007'", (0, 1, 2)),
        ("UPDATE people SET subject = '006' WHERE subject = '007'", (0, 1, 2)),
        ("UPDATE people SET subject = CAST(subject AS BLOB) WHERE subject = '007'", (0, 1, 2)),
        ("UPDATE people SET template = (SELECT template FROM people WHERE subject = 'Zoë')", (1, 2)),
        ("DELETE FROM recordings WHERE subject = '007'", (3,)),
        ("UPDATE recordings SET subject = 'Zoë' WHERE subject = '007'", (3,)),
        ("UPDATE model SET fingerprint = 'another'", (0, 1, 2, 3)),
        ("DELETE FROM model", (0, 1, 2, 3)),
        ("PRAGMA user_version = 1", (0, 1, 2, 3)),
    ],
)
def test_rows_that_vanish_or_change_places_are_refused(whole, damage, questions):
    with closing(sqlite3.connect(PATH, isolation_level=None)) as database:
        database.execute(damage)
    for _ in range(2):
        assert [asked(QUESTIONS[each]) for each in questions] == [None] * len(questions)
        asked(lambda store: store.put(["new"], templates(1)), write=True)  # must not vouch for the damage
        scrub(PATH)


def test_an_earlier_row_of_the_same_person_is_refused(whole):
    Path("earlier.db").write_bytes(whole)
    asked(lambda store: store.put(["007"], templates(1, seed=5)), write=True)
    with closing(sqlite3.connect(PATH, isolation_level=None)) as database:
        database.execute("ATTACH 'earlier.db' AS earlier")
        database.execute("REPLACE INTO people SELECT * FROM earlier.people WHERE subject = '007'")
    assert asked(lambda store: read(store, "007")) is None


def test_a_damaged_template_stops_nobody_else_and_can_be_forgotten(whole):
    expected = asked(read)
    PATH.write_bytes(whole.replace(expected["007"][0], bytes(4 * SIZE)))
    assert asked(lambda store: read(store, "Zoë")) == {"Zoë": expected["Zoë"]} and asked(read) is None
    Gallery(PATH).forget("007")
    del expected["007"]
    assert asked(read) == expected


def test_a_checksum_is_the_documented_one(whole):
    with closing(sqlite3.connect(PATH)) as database:
        *numbers, template, checksum = database.execute("SELECT * FROM people WHERE subject = 'Zoë'").fetchone()[1:]
    key = "Zoë".encode()
    row = key + np.array(numbers, "<f8").tobytes() + template
    assert divmod(checksum + 2**63, 2**32) == (zlib.crc32(key), zlib.crc32(row))


def test_the_command_exits_with_2(whole, refusal):
    PATH.write_bytes(whole.replace(b"person 7", b"person 6", 1))
    assert "damaged" in refusal(apply_biometrics, "forget", "--gallery", PATH, "--subject", "007")


@pytest.fixture(params=[1, 2])
def old(request):
    """Both archives of runs hold galleries of format 1."""
    with tarfile.open(Path(stored.__path__[0], f"format_{request.param}.tar.xz")) as archive:
        wanted = [each for each in archive if "verify" in each.name or each.name.count("/") == 1]
        archive.extractall(members=wanted, filter="data")
    return Path("verify.db")


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        people = database.execute("SELECT subject, seconds, cohort_mean, cohort_deviation, template FROM people")
        recordings = database.execute("SELECT hash, since, until, subject FROM recordings")
        return database.execute("PRAGMA user_version").fetchone()[0], {*people, *recordings}


def test_format_1_scores_as_it_did_when_read_only_and_after_migration(old, monkeypatch):
    gallery, before, connect = Gallery(old, "runs/verify"), old.read_bytes(), sqlite3.connect
    expected = pd.read_csv("runs/verify/answer.csv", index_col="name")["score"].to_dict()

    def scores():
        return {name: gallery.verify(recording("probe"), subject=name, far=0.3).score for name in expected}

    with monkeypatch.context() as patch:  # permissions do not bind root
        patch.setattr(sqlite3, "connect", lambda file, **more: connect(file.replace("=rw", "=ro"), **more))
        unmigrated = scores()
        assert dict(gallery.identify(recording("probe")).ranking) == pytest.approx(unmigrated, abs=1e-4)
    assert scores() == unmigrated == pytest.approx(expected, abs=2e-3) and old.read_bytes() == before
    version, rows = contents(old)
    gallery.enrol(recording("probe"))
    assert (version, contents(old)[0]) == (1, 2) and rows < contents(old)[1] and scores() == unmigrated
    with pytest.raises(InputError, match="ada is enrolled with this gaze"):
        gallery.enrol(recording("ada"), subject="eve")


def test_forgetting_migrates_without_a_model_and_leaves_no_trace(old):
    _, rows = contents(old)
    own = {row for row in rows if "grace" in row}
    traces = [e if isinstance(e, bytes) else e.encode() for e in itertools.chain(*own) if not isinstance(e, float)]
    assert len(own) == 2 and all(each in old.read_bytes() for each in traces)
    Gallery(old).forget("grace")
    assert contents(old) == (2, rows - own) and not any(each in old.read_bytes() for each in traces)
    old.write_bytes(old.read_bytes().replace(b"ada", b"adc"))
    with pytest.raises(InputError, match="damaged"):
        _ = Gallery(old).subjects


def test_a_migration_that_is_cut_short_leaves_format_1(old, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    before = old.read_bytes()
    monkeypatch.setattr(tables.CheckedTables, "seal", stop)
    with pytest.raises(KeyboardInterrupt):
        Gallery(old).forget("grace")
    assert old.read_bytes() == before
