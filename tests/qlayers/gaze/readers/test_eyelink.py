import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from qlayers import gaze
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import noting
from qlayers.gaze.channels import in_degrees
from qlayers.gaze.labels import EVENTS
from qlayers.gaze.loading.datasets import read_dataset
from tests.eyelink_files import PREAMBLE, block_end, block_start, write_eyelink

NAN = np.nan
BOTH = (
    PREAMBLE
    + "MSG\t90 TRIALID Straße\n"
    + block_start(100, "LEFT\tRIGHT")
    + "SFIX L   100\nSFIX R   100\n"
    + "100\t   10.5\t   20.0\t  300.0\t   11.0\t   21.0\t  310.0\t.....\n"
    + "EFIX L   100\t100\t2\t   10.5\t   20.0\t    300\nSSACC L  102\nSBLINK L 102\n"
    + "102\t   .\t   .\t    0.0\t   12.0\t   22.0\t  320.0\t.C...\n"
    + "EBLINK L 102\t102\t2\nEFIX R   100\t102\t4\t   11.5\t   21.5\t    315\n"
    + "104\t  -14.0\t   24.0\t  340.0\t   15.0\t   25.0\t  350.0\t.....\n"
    + "ESACC L  102\t104\t4\t   .\t   .\t  -14.0\t   24.0\t 2.3e+06\t    102\n"
    + block_end(105)
)
SAMPLES = [[10.5, 20, 300, 11, 21, 310], [NAN, NAN, NAN, 12, 22, 320], [-14, 24, 340, 15, 25, 350]]


def read(tmp_path, content, even=False, **settings):
    (tmp_path / "a.asc").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gaze.read(tmp_path / "a.asc", settings=settings, even=even)


def one_eye(stamps, x=1.0):
    return "".join(f"{stamp}\t{x + row:.1f}\t2.0\t3.0\t...\n" for row, stamp in enumerate(stamps))


def events_of(recording):
    return [(*EVENTS, "")[event] for event in recording.events["tracker"]]


@pytest.mark.parametrize(
    "content",
    [
        BOTH,
        BOTH.encode("cp1252"),
        "\ufeffMonday, room 2\n" + BOTH.replace("\n", "\r\n\r\n"),
        BOTH.replace("\n", "\r"),
        BOTH.lower(),
        BOTH.replace("\t", " ").replace("\n", " \n "),
        BOTH.replace(".0", ",0").replace(".5", ",5"),
        BOTH.replace("   .\t", "NaN\t"),
        BOTH.replace("   .\t", "100000000.0\t"),
        BOTH.replace(block_end(105), ""),
        BOTH.replace("SBLINK L 102\n", "").replace("SFIX R   100\n", ""),
        BOTH[: BOTH.index("\nESACC")],
        BOTH.replace("MSG\t90", "MSG\t80 !CAL coefficients\n  -66  4 -27  5\n   5635.2  1.5 2.5 3\nMSG\t90"),
    ],
    ids=lambda _: "",
)
def test_two_eyes_with_a_blink_in_one(tmp_path, content, capsys):
    (recording,) = read(tmp_path, content)
    assert_array_equal(recording.samples, SAMPLES)
    assert (recording.rate, recording.units, recording.geometry["width_px"]) == (500, "pixels", 1280)
    assert events_of(recording) == ["fixation", "fixation", "saccade"]
    assert recording.in_saccade.tolist() == [False, False, True] and not capsys.readouterr().out


@pytest.mark.parametrize("first", ["LEFT", "LEFT\tRIGHT"])
def test_each_eye_keeps_its_channels_from_block_to_block(tmp_path, first):
    row = "100\t1.0\t2.0\t3.0" + "\t4.0\t5.0\t6.0" * (first != "LEFT") + "\n"
    text = block_start(100, first) + row + block_end(101) + block_start(900, "RIGHT", 1000) + one_eye([900], 7)
    before, after = read(tmp_path, text)
    assert_array_equal(before.samples, [[1, 2, 3] + ([NAN] * 3 if first == "LEFT" else [4, 5, 6])])
    assert_array_equal(after.samples, [[NAN, NAN, NAN, 7, 2, 3]])
    assert (before.rate, after.rate, after.start) == (500, 1000, 0.8)


@pytest.mark.parametrize("stamps", [[7, 7, 8, 8, 9], [7, 8, 8, 9, 9], [7.0, 7.5, 8.0, 8.5, 9.0]])
@pytest.mark.parametrize("even", [False, True])
def test_2000_hz_keeps_every_sample(tmp_path, stamps, even):
    (recording,) = read(tmp_path, block_start(7, rate=2000) + one_eye(stamps), even)
    assert recording.samples[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert_allclose(recording.seconds, np.arange(5) * 0.0005)


def test_remote_mode_and_a_block_that_opens_in_a_blink(tmp_path):
    target = " \t 4717.0\t 2908.0\t  611.2 .............\n"
    rows = f"100\t   .\t   .\t    0.0\t...{target}EBLINK L 60\t100\t44\n104\t  5.0\t  6.0\t  7.0\t...{target}"
    (recording,) = read(tmp_path, block_start(100, "LEFT\tHTARGET", 250) + rows)
    assert_array_equal(recording.samples, [[NAN] * 3, [5, 6, 7]])
    assert events_of(recording) == ["blink", ""] and recording.channels == ("left_x", "left_y", "left_pupil")


@pytest.mark.parametrize("rest", ["1", "106\t   10.5\t   20.0\t  300.0\t   11.0\t   21.0\t  31", "EFIX L   104\t10"])
def test_a_last_line_cut_short_is_left_out_with_a_warning(tmp_path, rest):
    whole = BOTH.replace(block_end(105), "")
    with pytest.warns(InputWarning, match=f"^the last line .* line {whole.count(chr(10)) + 1}, is cut short"):
        assert_array_equal(read(tmp_path, whole + rest)[0].samples, SAMPLES)


def test_coordinates_from_the_centre_and_a_prescaler(tmp_path):
    start = "MSG 1 GAZE_COORDS -500.00 -400.00 499.00 399.00\n" + block_start(2).replace(
        "\nPRESCALER\t1", "\nPRESCALER\t10"
    )
    screen = {"width_mm": 1000, "height_mm": 800, "distance_mm": 500}
    (recording,) = read(tmp_path, start + "2\t5000\t0\t30\n", screen=screen)
    assert_allclose(in_degrees(recording).samples, [[45, 0, 30]])


def test_positions_that_are_not_on_the_screen_never_become_degrees(tmp_path):
    screen = {"width_mm": 400, "height_mm": 300, "distance_mm": 600}
    (recording,) = read(tmp_path, BOTH.replace("SAMPLES\tGAZE", "SAMPLES\tHREF"), screen=screen)
    assert recording.units == "HREF units" and recording.screen is None


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (BOTH.replace("   20.0\t  300.0", "  300.0"), "line 13: the sample has 7 fields, but needs 8"),
        (BOTH.replace("-14.0\t   24.0\t  340", "-1x.0\t   24.0\t  340"), "line 20: .*'-1x.0'"),
        (BOTH.replace("\n104\t", "\n99\t"), "line 20: time 99 follows 102"),
        (BOTH.replace(" 500.00", "0"), "line 10: .*from 5 to 5000"),
        (one_eye([1, 3]) + BOTH, "line 1: .*no START line"),
        (PREAMBLE + block_start(1) + block_end(2), "no samples .* without -e"),
        (block_start(1) + "1\t.\t.\t0.0\n", "every sample is missing"),
        (block_start(1) + one_eye([1, 365 * 86_400_000]), "gaps in time .* limit"),
        (BOTH.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, expected):
    with pytest.raises(InputError, match=rf"a\.asc.*{expected}"):
        read(tmp_path, content)


def test_an_edf_file_gets_advice_unless_it_was_converted(tmp_path):
    (tmp_path / "a.EDF").write_bytes(b"SR_RESEARCH_1000FILE\n\x00\xff")
    for path in (tmp_path, tmp_path / "a.EDF"):
        with pytest.raises(InputError, match=r"a\.EDF: .*edf2asc"):
            read_dataset(path)
    (tmp_path / "a.asc.gz").write_bytes(gzip.compress(BOTH.encode()))
    with noting() as notes:
        dataset = read_dataset(tmp_path)
    assert_array_equal(dataset.recordings[0].samples, SAMPLES)
    assert not notes


def test_a_file_of_several_chunks_gives_back_what_was_simulated(tmp_path):
    simulated = write_eyelink(tmp_path, people=1, videos=2, seconds=12, rate=1000)
    assert (tmp_path / "person01_lab.asc").stat().st_size > 1e6
    for recording, original in zip(gaze.read(tmp_path), simulated, strict=True):
        assert_allclose(recording.samples, original.samples, atol=0.051)


SITTING = (BOTH + "MSG 200 TRIALID b\n" + block_start(200, "RIGHT", 2000) + one_eye([200, 200, 201, 201])).encode()
PIECES = [
    b"",
    b"\n",
    b"\t",
    b".",
    b"-",
    b"9" * 20,
    b"1e999",
    b"nan",
    b"\xff",
    b"\x00",
    b"\x0c",
    b'"',
    b"\xc2\xa0",
    b"END",
]


@settings(max_examples=120)
@given(
    st.lists(
        st.tuples(st.integers(0, len(SITTING)), st.integers(0, 70), st.sampled_from(PIECES) | st.binary(max_size=3))
    ),
    st.booleans(),
    st.sampled_from(["", "TRIALID {stimulus}"]),
)
def test_a_damaged_file_gives_recordings_or_a_clear_error(tmp_path, damages, even, trial_start):
    content = SITTING
    for place, length, piece in damages[:3]:
        content = content[:place] + piece + content[place + length**2 // 70 :]
    try:
        recordings = read(tmp_path, content, even, reading={"trial_start": trial_start})
    except InputError as error:
        assert "a.asc" in str(error) and str(error).endswith(".")
    else:
        assert recordings and all(each.has_gaze and not np.isinf(each.samples).any() for each in recordings)
        assert all((np.diff(each.seconds) >= 0).all() for each in recordings)


@settings(max_examples=60)
@given(st.integers(0, len(BOTH.encode())))
def test_a_truncated_file_keeps_its_whole_samples_and_invents_none(tmp_path, length):
    content = BOTH.encode()[:length]
    whole = sum(line[:1].isdigit() for line in content.split(b"\n")[:-1])
    try:
        (recording,) = read(tmp_path, content)
    except InputError as error:
        assert not whole and "a.asc" in str(error)
    else:
        assert len(recording.samples) in (whole, whole + 1)
        assert_array_equal(recording.samples, SAMPLES[: len(recording.samples)])


@pytest.mark.parametrize(
    ("name", "rate", "eyes", "blocks"),
    [
        ("bino500.asc.gz", 500, ("left", "right"), 4),
        ("eyelink_binocular_example.asc", 1000, ("left", "right"), 1),
        ("eyelink_monocular_2khz_example.asc", 2000, ("left",), 1),
        ("eyelink_monocular_example.asc", 1000, ("left",), 1),
        ("eyelink_monocular_no_dummy_example.asc", 500, ("left",), 1),
        ("mono2000.asc.gz", 2000, ("right",), 4),
        ("monoRemote250.asc.gz", 250, ("left",), 4),
    ],
)
def test_real_files_agree_with_their_text(real_data, name, rate, eyes, blocks):
    file = real_data / "vendor" / "eyelink" / name
    lines = (gzip.decompress if name.endswith("gz") else bytes)(file.read_bytes()).decode().splitlines()
    rows = [line.split()[: 1 + 3 * len(eyes)] for line in lines if line[:1].isdigit()]
    raw = np.array([[NAN if cell == "." else float(cell) for cell in row] for row in rows])
    raw[:, 3::3] = np.where(raw[:, 3::3] > 0, raw[:, 3::3], NAN)
    recordings = gaze.read(file, even=False)
    assert [(each.rate, each.channels[::3]) for each in recordings] == [(rate, tuple(f"{e}_x" for e in eyes))] * blocks
    assert_allclose(np.concatenate([each.samples for each in recordings]), raw[:, 1:], rtol=1e-6)
    seconds = np.concatenate([each.seconds for each in recordings])
    assert_allclose(1e3 * seconds, raw[:, 0] - raw[0, 0], atol=0.501)
    assert np.diff(seconds).min() == pytest.approx(1 / rate)
    marked = np.concatenate([each.events["tracker"] for each in recordings])
    for _, _, start, end, *_ in (line.split() for line in lines if line.startswith("ESACC")):
        assert {EVENTS[event] for event in marked[(raw[:, 0] >= float(start)) & (raw[:, 0] <= float(end))]} <= {
            "saccade",
            "blink",
        }


@pytest.mark.parametrize(("offset", "first", "count"), [("-14 ", 27, 48), ("6 ", 17, 58), ("", 20, 55)])
def test_a_messages_offset_is_subtracted_from_its_time(tmp_path, offset, first, count):
    said = f"MSG\t1040 {offset}SYNCTIME\nMSG\t1100 7\nMSG\t1140 -10 BLANK\n"
    text = block_start(1000) + one_eye(range(1000, 1200, 2), 0) + said
    (trial,) = read(tmp_path, text, reading={"trial_start": "SYNCTIME", "trial_end": "BLANK"})
    assert (trial.samples[0, 0], len(trial.samples)) == (first, count)


def test_at_a_stated_rate_a_rhythm_of_long_steps_is_a_loss(tmp_path):
    stamps = [stamp for stamp in range(100, 300, 2) if stamp % 10 != 4]
    with pytest.warns(InputWarning, match="skip 20 samples"):
        (recording,) = read(tmp_path, block_start(100) + one_eye(stamps), even=True)
    assert list(100 + 2 * np.flatnonzero(np.isfinite(recording.samples[:, 0]))) == stamps


def test_lost_messages_get_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="lost messages"):
        read(tmp_path, BOTH + "MSG\t110 ERROR MESSAGES LOST 3\n")


@pytest.mark.parametrize("rate", [500, 2000])
@pytest.mark.parametrize(
    ("rest", "channels"),
    [
        ("\t4.0\t5.0\t6.0\t.....", ("left_x", "right_x")),
        ("\t4.0\t5.0\t6.0", ("left_x", "right_x")),
        ("\t...", ("x",)),
        ("\t4.0\t5.0\t35.1\t35.2\t...", ("x",)),  # with velocity and resolution
        ("\t... \t4717.0\t2908.0\t611.2 .............", ("x",)),
    ],
)
def test_samples_alone(tmp_path, rest, channels, rate):
    (recording,) = read(
        tmp_path, "".join(f"{1000 + n * 1000 // rate}\t{n}.0\t2.0\t3.0{rest}\n" for n in range(50)), True
    )
    assert (recording.rate, recording.channels[::3]) == (rate, channels)
    assert recording.samples[:, 0].tolist() == list(range(50))


def test_tabs_and_spaces_give_the_same_numbers(tmp_path):
    values = np.random.default_rng(0).uniform(-999, 9999, (300, 3)).round(1)
    text = block_start(95) + "".join(
        f"{95 + 2 * n}\t{x:7}\t{y:7}\t{abs(z):7}\t...\n" for n, (x, y, z) in enumerate(values)
    )
    for content in (text, text.replace("\t", " ")):
        (recording,) = read(tmp_path, content)
        assert_array_equal(recording.samples[:, :2], values[:, :2].astype(np.float32))
        assert_allclose(recording.seconds, np.arange(300) / 500)
