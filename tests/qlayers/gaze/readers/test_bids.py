"""The clocks of BIDS."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from crf.events.front import as_signal
from crf.events.table import event_table, sample_table
from crf.segmenting.labelling import Labelling
from qlayers import gaze
from qlayers.files.errors import InputError, InputWarning

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def read(events="", source="timestamp", start=0, distance=0.6):
    """A second at 1000 Hz, with a second clock in seconds."""
    physio = {"PhysioType": "eyetrack", "RecordedEye": "left", "StartTime": start, "timestamp": {"Units": "ms"}}
    about = {
        "physio": physio | {"Columns": ["timestamp", "x_coordinate", "y_coordinate", "host_time"]},
        "physioevents": {"Columns": ["onset", "duration", "trial_type"], "OnsetSource": source},
        "events": {"StimulusPresentation": {"ScreenDistance": distance}},
    }
    for suffix, content in about.items():
        Path(f"sub-1_{suffix}.json").write_text(json.dumps(content))
    rows = "".join(f"{7000 + row}\t{row}\t300\t{50 + row / 1000}\n" for row in range(1000))
    for suffix, text in (("physio", rows), ("physioevents", events.replace(" ", "\t"))):
        Path(f"sub-1_{suffix}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    return gaze.read(".", even=False)[0]


def test_written_events_count_from_the_start_of_the_run():
    recording = read(start=-22.345)
    labelling = Labelling(np.zeros(1000, int), np.arange(1000) % 500 == 0, np.ones(1000))
    for each in (recording, gaze.from_frame(gaze.to_frame(recording))):
        for tabulate, second in ((event_table, -21.845), (sample_table, -22.344)):
            table = tabulate(each, as_signal(each, 1000), labelling, ["fixation"])
            assert table["onset"][:2].tolist() == [-22.345, second] and table["trial_onset"][0] == -22.345


def test_onsets_are_values_of_the_column_that_is_named():
    recording = read("50.0 0.5 fixation\n50.5 0.03 saccade\n50.53 0.47 fixation\n", "host_time")
    assert np.flatnonzero(recording.in_saccade).tolist() == list(range(500, 530))
    with pytest.raises(InputError, match="OnsetSource is clock"):
        read("50.0 0.5 fixation\n", "clock")


def test_durations_that_cannot_be_seconds():
    with pytest.warns(InputWarning, match="cannot be seconds"):
        assert read("7000 300 fixation\n7300 30 saccade\n").in_saccade.sum() == 30
    with pytest.raises(InputError, match="cannot be seconds"):
        read("50.0 300 fixation\n50.3 30 saccade\n", "host_time")


@pytest.mark.parametrize("distance", [0.6, [0, 0, 0.6], [0, 0.36, -0.48]])
def test_a_distance_in_three_dimensions(distance):
    assert read(distance=distance).geometry["distance_mm"] == pytest.approx(600)
