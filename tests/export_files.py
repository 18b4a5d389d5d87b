"""Made-up tables in the layouts of makers' programs. In each, x counts up, and rows 10 to 19 are lost."""

import json
from typing import NamedTuple

ROWS, LOST = range(60), range(10, 20)


class Export(NamedTuple):
    format: str
    rate: float
    channel: str
    x: float
    units: str
    text: str


def table(header, row, rate, lost, x=600.0, above="", separator="\t"):
    """`row` and `lost` are templates, with | between their cells."""

    def line(n):
        times = {"s": f"{500 + n / rate:.6f}", "ms": round(1e3 * n / rate), "us": round(1e6 * n / rate)}
        return (lost if n in LOST else row).format(**times, ns=17 * 10**17 + round(1e9 * n / rate), x=x + x * n / 100)

    return above + "".join(f"{text}\n" for text in (header, *map(line, ROWS))).replace("|", separator)


def _glasses(n):
    data = {} if n in LOST else {"gaze2d": [0.5 + n / 200, 0.4], "eyeleft": {"pupildiameter": 3.5}, "eyeright": {}}
    return json.dumps({"type": "gaze", "timestamp": n / 50, "data": data}) + "\n"


_STUDIO = (
    "GazePointXLeft|GazePointYLeft|PupilLeft|ValidityLeft|GazePointXRight|GazePointYRight|PupilRight|ValidityRight"
)
_VIEWER = "LEFT_GAZE_X|LEFT_GAZE_Y|LEFT_PUPIL_SIZE|RIGHT_GAZE_X|RIGHT_GAZE_Y|RIGHT_PUPIL_SIZE|RIGHT_IN_SACCADE"
_SURFACE = "gaze position on surface x [normalized]|gaze position on surface y [normalized]"
EXPORTS = {
    "Pro Lab, glasses": Export(
        *("Tobii Pro Lab", 100, "x", 600, "pixels"),
        table(
            "Recording timestamp [ms]|Sensor|Participant name|Gaze point X [MCS px]|Gaze point Y [MCS px]",
            "{ms}|Eye Tracker|Ada|{x}|500\n{ms}|Gyroscope|Ada||",
            100,
            "{ms}|Eye Tracker|Ada||",
        ),
    ),
    "Pro Lab, no units": Export(
        *("Tobii Pro Lab", 50, "x", 600, "pixels"),
        table(
            "Recording timestamp|Sensor|Gaze point X|Gaze point Y",
            "{us}|Eye Tracker|{x}|500\n{us}|Accelerometer||",
            50,
            "{us}|Eye Tracker||",
        ),
    ),
    "Pro Lab, no sensor": Export(
        *("Tobii Pro Lab", 50, "x", 600, "pixels"),
        table(
            "Recording timestamp|Eyetracker timestamp|Gaze point X|Gaze point Y|Gyro X",
            "{ms}||{x}|500|\n{ms}||||-0,3",
            50,
            "{ms}||||",
        ),
    ),
    "Pro Lab, two decimal marks": Export(
        *("Tobii Pro Lab", 120, "left_x", 600.5, "pixels"),
        table(
            "Eyetracker timestamp|Gaze point left X|Gaze point left Y|Pupil diameter left|Validity left",
            '{us}.0|{x}|500.5|"3,201"|Valid',
            120,
            "{us}.0||||Invalid",
            600.5,
            separator=",",
        ),
    ),
    "Studio 2": Export(
        *("Tobii Studio", 60, "left_x", 600, "pixels"),
        table(
            f"Timestamp|{_STUDIO}|Event\n0|||||||||ScreenRecStarted",
            "{ms}|{x}|400|3.1|0|605|402|3.2|0|",
            60,
            "{ms}|-1280|-1024|-1|4|-1280|-1024|-1|4|",
            above="Data properties:\n\nRecording resolution:\t 1280 x 1024\nParticipant:\t Ada\n\n",
        ),
    ),
    "Studio 2, nine columns": Export(
        *("Tobii Studio", 60, "left_x", 600, "pixels"),
        table(f"Timestamp|{_STUDIO}", "{ms}|{x}|400|3.1|0|605|402|3.2|0", 60, "{ms}|0|0|-1|4|0|0|-1|4"),
    ),
    "Studio 3": Export(
        *("Tobii Studio", 300, "left_x", 600, "pixels"),
        table(
            "ParticipantName|RecordingTimestamp|StudioEvent|MouseEvent|GazePointLeftX (ADCSpx)|GazePointLeftY (ADCSpx)|"
            "GazePointX (MCSpx)|GazePointY (MCSpx)|PupilLeft|ValidityLeft|GazeEventType\nAda|0|ImageStart||||||||",
            "Ada|{ms}|||{x:.0f}|400|7|7|3,10|0|Fixation",
            300,
            "Ada|{ms}||||||||4|Unclassified\nAda|{ms}||Left|||||||",
        ),
    ),
    "Pro SDK": Export(
        *("Tobii Pro SDK", 90, "left_x", 0.25, "fractions"),
        table(
            "device_time_stamp|left_gaze_point_on_display_area|left_gaze_point_validity",
            '{us}|"({x}, 0.5)"|1',
            90,
            '{us}|"(nan, nan)"|0',
            0.25,
            separator=",",
        ),
    ),
    "Analytics SDK": Export(
        *("Tobii Analytics SDK", 300, "right_x", 0.25, "fractions"),
        table("Time|RGazePos2dx|RGazePos2dy|RValidity", "{us}|{x}|0.5|0", 300, "{us}|-1|-1|4", 0.25),
    ),
    "Glasses 3": Export("Tobii Glasses 3", 50, "x", 0.5, "fractions", "".join(map(_glasses, ROWS))),
    "PyGaze": Export(
        *("PyGaze", 120, "left_x", 600, "pixels"),
        table(
            "TimeStamp|Event|GazePointXLeft|GazePointYLeft|ValidityLeft\n250.5|start_trial",
            "{ms}||{x}|400|1",
            120,
            "{ms}||-1|-1|0",
            above="pygaze initiation report start\ndisplay resolution: 1920x1080\ndisplay size in cm: 52.8x29.7\n",
        ),
    ),
    "BeGaze": Export(
        *("SMI BeGaze", 250, "right_x", 600.5, "pixels"),
        table(
            "RecordingTime [ms]|Trial|Participant|Category Group|Category Right|Point of Regard Right X [px]|"
            "Point of Regard Right Y [px]\n0|Trial001|Ada|Information|Separator|-|-",
            "{ms}|Trial001|Ada|Eye|Fixation|{x}|400.5",
            250,
            "{ms}|Trial001|Ada|Eye|Blink|0.0|0.0",
            600.5,
        ).replace("Blink\t0.0\t0.0", "-\t-\t-", 1),
    ),
    "Data Viewer": Export(
        *("EyeLink Data Viewer", 500, "right_x", 500.5, "pixels"),
        table(
            f"RECORDING_SESSION_LABEL|TRIAL_INDEX|TIMESTAMP|{_VIEWER}|SAMPLE_MESSAGE",
            "Ada|1|{ms}|.|.|.|{x}|400.5|900.0|0|.",
            500,
            "Ada|1|{ms}|.|.|.|.|.|.|1|.",
            500.5,
        ),
    ),
    "Core, older": Export(
        *("Pupil Core", 120, "x", 0.45, "fractions"),
        table(
            "timestamp|index|confidence|norm_pos_x|norm_pos_y|base_data",
            "{s}|0|0.95|{x}|0.5|",
            120,
            "{s}|0|0.1|{x}|0.5|",
            0.45,
            separator=",",
        ),
    ),
    "Core, eyes in turn": Export(
        *("Pupil Core", 120, "right_x", 0.45, "fractions"),
        table(
            "gaze_timestamp|confidence|norm_pos_x|norm_pos_y|base_data",
            "{s}|0.95|{x}|0.5|{s}-0\n{s}9|0.95|0.1|0.5|{s}9-1",
            120,
            "{s}|0.1|{x}|0.5|{s}-0\n{s}9|0.1|0.1|0.5|{s}9-1",
            0.45,
            separator=",",
        ),
    ),
    "Core, surface": Export(
        *("Pupil Core", 200, "x", 0.45, "fractions"),
        table(
            "world_timestamp|gaze_timestamp|x_norm|y_norm|on_surf|confidence",
            "1|{s}|{x}|0.5|True|0.9",
            200,
            "1|{s}|{x}|0.5|True|0.2",
            0.45,
            separator=",",
        ),
    ),
    "Cloud, surface": Export(
        *("Pupil Cloud", 200, "x", 0.35, "fractions"),
        table(
            f"section id|timestamp [ns]|gaze detected on surface|{_SURFACE}|fixation id",
            "s|{ns}|true|{x}|0.6|",
            200,
            "s|{ns}|false|||",
            0.35,
            separator=",",
        ),
    ),
}
