"""The table of formats, and which of them a file has."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from qlayers.files.errors import InputError, only_if
from qlayers.files.folders import TABLE_ENDINGS, ending_of
from qlayers.files.headers import find_header, is_among
from qlayers.files.text import decoding, plain_name, read_head
from qlayers.gaze.readers import bids, bids_files, diem, edf, eyelink, gazebase, gazecom, glasses, lund, smi, vendors
from qlayers.gaze.readers.advice import table_advice
from qlayers.gaze.readers.layouts import Layout, read_export
from qlayers.gaze.readers.mapped import mapped_share, read_mapped
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.readers.sitting import Sitting
from qlayers.gaze.recording import Recording
from qlayers.gaze.screen import FRACTIONS, PIXELS
from qlayers.gaze.settings import ColumnsConfig

_Reader = Callable[[Path, str, ColumnsConfig], Recording | Rows | Sitting]
_UNCONVERTED = {
    ".idf": "this is an IDF file. Export its samples as text with SMI's IDF Converter or BeGaze, and give that file."
}


@dataclasses.dataclass(frozen=True)
class Format:
    """
    Attributes:
        signature: finds the format in a file's first lines.
        named: the file names that tell the subject.
        states_subject: the file itself may tell the subject.
        companions: the other files that the reader opens, which the cache must watch too.
    """

    name: str
    read: _Reader
    ending: str | None = None
    signature: str = ""
    named: re.Pattern[str] | None = None
    states_subject: bool = False
    companions: Callable[[Path], list[Path]] = lambda _: []


def _fixed(read: Callable[[Path, str], Recording | Rows | Sitting]) -> _Reader:
    """For a format in which the user names no columns."""
    return lambda file, name, _: read(file, name)


def _table(name: str, layouts: Sequence[Layout], signature: str) -> Format:
    states_subject = "subject" in layouts[0].columns
    return Format(name, functools.partial(read_export, layouts), signature=signature, states_subject=states_subject)


def _all_in_a_line(*names: str) -> str:
    return "^" + "".join(rf"(?=.*\b(?:{name})\b)" for name in names)


MAPPED = Format("table", read_mapped)
BIDS = Format("BIDS", _fixed(bids.read_bids), named=bids_files.FILE_NAME, companions=bids_files.companions)
_DIEM = Format("DIEM", _fixed(diem.read_diem), named=diem.FILE_NAME)
_GAZEBASE = Format("GazeBase", _fixed(gazebase.read_gazebase), named=gazebase.FILE_NAME)
_LUND = Format("Lund 2013", _fixed(lund.read_lund), ".mat", named=lund.FILE_NAME)
_EDF = Format("EyeLink EDF", _fixed(eyelink.read_edf), ".edf")
_GAZEPOINT = _table("Gazepoint", vendors.GAZEPOINT, r"\bBPOGX\b")
# In capitals, or with its own columns, since many a table of one's own has left_gaze_x.
_VIEWER = r"(?-i:\b(LEFT|RIGHT|AVERAGE)_GAZE_X\b)|" + _all_in_a_line("(LEFT|RIGHT)_GAZE_X", "RECORDING_SESSION_LABEL")
_ASC = r"^\*\* CONVERTED FROM|^START\s+\d[\d.]*\s+(LEFT|RIGHT)"
# Pupil Core's tables of pupils and of fixations have norm_pos_x too.
_CORE = "^(?!.*(diameter|dispersion))" + _all_in_a_line(
    "(gaze_)?timestamp", "norm_pos_x|x_norm", "confidence|on_srf|on_surf"
)
_PUPIL_CORE = _table("Pupil Core", vendors.PUPIL_CORE, _CORE + "|" + _all_in_a_line("gaze_timestamp", "norm_pos_x"))
_FORMATS = (
    _DIEM,
    _GAZEBASE,
    _LUND,
    BIDS,
    Format("GazeCom", _fixed(gazecom.read_gazecom), ".arff", named=gazecom.FILE_NAME),
    _EDF,
    Format("EyeLink", _fixed(eyelink.read_eyelink), ".asc", _ASC),
    _table("EyeLink Data Viewer", vendors.DATA_VIEWER, _VIEWER),
    _table("Tobii Pro Lab", vendors.PRO_LAB, r"Gaze point (left |right )?X\b"),
    _table("PyGaze", vendors.PYGAZE, r"\bTimeStamp\W+Event\W+GazePointXLeft\b"),
    _table("Tobii Studio", vendors.STUDIO, r"\bGazePoint(X(Left|Right)\b|(Left|Right)?X \((ADCS|MCS)px)"),
    _table("Tobii Pro SDK", vendors.PRO_SDK, r"\b(left|right)_gaze_point_on_display_area"),
    _table("Tobii Analytics SDK", vendors.ANALYTICS_SDK, r"\b[LR]GazePos2dx\b"),
    Format("Tobii Glasses 3", _fixed(glasses.read_glasses), signature=r'^\s*\{.*("gaze2d"|"type":\s*"gaze")'),
    Format("SMI", smi.read_smi, signature=r"\b[LRB] POR X \[px\]", states_subject=True),
    _table("SMI BeGaze", vendors.BEGAZE, r"Point of Regard (Left|Right|Binocular) X"),
    _GAZEPOINT,
    _PUPIL_CORE,
    _table("Pupil Cloud", vendors.PUPIL_CLOUD, r"\bgaze (x \[px\]|position on surface x)"),
)
KNOWN = ", ".join(sorted(each.name for each in _FORMATS))


def y_points_down(recording: Recording) -> bool:
    """As on a screen. Of the formats in pixels or fractions, only Pupil Core's counts from the bottom."""
    return recording.units in (PIXELS, FRACTIONS) and recording.format != _PUPIL_CORE.name


def is_table(file: Path) -> bool:
    return ending_of(file) in TABLE_ENDINGS or plain_name(file) == "gazedata"


def is_unconverted(file: Path) -> bool:
    return ending_of(file) in _UNCONVERTED


def is_empty(file: Path) -> bool:
    return not "".join(read_head(file)).strip()


def format_of(file: Path, config: ColumnsConfig, *, listed: bool) -> Format | None:
    """None for what is no recording. A file that the user `listed` may have any ending; one in a folder may not."""
    ending = ending_of(file)
    if is_unconverted(file):
        return None
    for each in _FORMATS:
        if (each.named and each.named.fullmatch(file.name)) or (
            ending == each.ending and (listed or each is not _LUND)
        ):
            if each is BIDS and not listed and bids_files.eye_files(file)[:1] != [file]:
                return None
            if each is _EDF and not listed and not edf.is_eyelinks(file):
                return None
            if (each.signature or each is _GAZEBASE) and mapped_share(file, read_head(file), config) == 1:
                return MAPPED  # other tables are named .asc too, or as those of GazeBase
            if each is _DIEM and not diem.has_diem_rows(head := read_head(file)):
                return MAPPED if mapped_share(file, head, config) == 1 else _by_signature(head) or each
            return each
    if not listed and not is_table(file):
        return None
    try:
        head = read_head(file)
    except InputError:
        if has_columns(file, "path"):  # a manifest, beside recordings in another encoding
            return None
        raise
    if (share := mapped_share(file, head, config)) == 1:
        return MAPPED
    if format := _by_signature(head):
        # Gazepoint's table of fixations has the columns of its samples.
        return None if format is _GAZEPOINT and not listed and plain_name(file).endswith("fixations.csv") else format
    if has_columns(file, "path"):
        return None
    if ending == ".csv" and has_columns(file, "n", "x", "y"):
        return _GAZEBASE
    if share:
        return MAPPED
    return _DIEM if diem.has_diem_rows(head) else None


def _by_signature(head: list[str]) -> Format | None:
    text, flags = "\n".join(line[:20_000] for line in head[:200]), re.IGNORECASE | re.MULTILINE
    return next((each for each in _FORMATS if each.signature and re.search(each.signature, text, flags)), None)


def has_columns(file: Path, *names: str) -> bool:
    """In UTF-8, as a manifest is whatever the recordings' encoding."""
    with contextlib.suppress(InputError), decoding(""):
        return set(names) <= {name.casefold() for name in find_header(file, read_head(file), is_among(names)).names}
    return False


def unknown_format(file: Path, *, or_manifest: bool = False) -> InputError:
    if advice := _UNCONVERTED.get(ending_of(file)):
        return InputError(advice, file)
    if is_empty(file):
        return InputError("the file is empty. Export it again, or remove it.", file)
    naming = "name its columns: --columns.time, --columns.time-unit, --columns.x and --columns.y."
    if advice := table_advice(read_head(file)):
        return InputError(f"this table is of no known format, so {naming} {advice}", file)
    manifest = only_if(or_manifest, ", nor a manifest, a CSV with a path column")
    return InputError(f"this is not in a known format ({KNOWN}){manifest}. For any other table, {naming}", file)
