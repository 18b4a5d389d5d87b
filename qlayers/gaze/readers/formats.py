"""The table of formats, and which of them a file has."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path

from qlayers.files.errors import InputError, only_if
from qlayers.files.headers import find_header
from qlayers.files.text import plain_name, read_head
from qlayers.gaze.names import CHANNELS
from qlayers.gaze.readers import bids, diem, eyelink, gazebase, gazecom, lund, smi, vendors
from qlayers.gaze.readers.layouts import mapped_layout, read_export, read_mapped
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.readers.sitting import Sitting
from qlayers.gaze.recording import Recording
from qlayers.gaze.settings import ColumnsConfig

_Reader = Callable[[Path, str, ColumnsConfig], Recording | Rows | Sitting]
_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".tab")
_UNCONVERTED = {
    ".edf": "this is an EDF file. Convert it with edf2asc, from SR Research's EyeLink Developers Kit, as in "
    "`edf2asc trial.edf`, and give the .asc file.",
    ".idf": "this is an IDF file. Export its samples as text with SMI's IDF Converter or BeGaze, and give that file.",
    **dict.fromkeys((".xlsx", ".xls"), "this is a spreadsheet. Save it as CSV in UTF-8, and give that file."),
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


def _fixed(read: Callable[[Path, str], Recording | Sitting]) -> _Reader:
    """For a format in which the user names no columns."""
    return lambda file, name, _: read(file, name)


MAPPED = Format("table", read_mapped)
BIDS = Format("BIDS", _fixed(bids.read_bids), named=bids.FILE_NAME, companions=bids.companions)
_DIEM = Format("DIEM", _fixed(diem.read_diem), named=diem.FILE_NAME)
_GAZEBASE = Format("GazeBase", _fixed(gazebase.read_gazebase), named=gazebase.FILE_NAME)
_LUND = Format("Lund 2013", _fixed(lund.read_lund), ".mat", named=lund.FILE_NAME)
_GAZEPOINT = Format("Gazepoint", functools.partial(read_export, vendors.GAZEPOINT), signature=r"\bBPOGX\b")
_FORMATS = (
    _DIEM,
    _GAZEBASE,
    _LUND,
    BIDS,
    Format("GazeCom", _fixed(gazecom.read_gazecom), ".arff", named=gazecom.FILE_NAME),
    Format("EyeLink", _fixed(eyelink.read_eyelink), ".asc", r"^\*\* CONVERTED FROM|^START\s+\d[\d.]*\s+(LEFT|RIGHT)"),
    Format("Tobii Pro Lab", vendors.read_tobii, signature=r"Gaze point (left |right )?X\b", states_subject=True),
    Format("SMI", smi.read_smi, signature=r"\b[LRB] POR X \[px\]", states_subject=True),
    _GAZEPOINT,
    Format(
        "Pupil Core",
        functools.partial(read_export, vendors.PUPIL_CORE),
        signature=r"gaze_timestamp.*norm_pos_x|norm_pos_x.*gaze_timestamp",
    ),
    Format("Pupil Cloud", vendors.read_pupil_cloud, signature=r"\bgaze x \[px\]"),
)
KNOWN = ", ".join(sorted(each.name for each in _FORMATS))


def ending_of(file: Path) -> str:
    return Path(plain_name(file)).suffix


def is_table(file: Path) -> bool:
    return ending_of(file) in _TABLE_ENDINGS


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
            if each is BIDS and not listed and bids.eye_files(file)[:1] != [file]:
                return None
            if (each.signature or each is _GAZEBASE) and _mapped_share(file, read_head(file), config) == 1:
                return MAPPED  # other tables are named .asc too, or as those of GazeBase
            return each
    if not listed and not is_table(file):
        return None
    head = read_head(file)
    if (share := _mapped_share(file, head, config)) == 1:
        return MAPPED
    text = "\n".join(line[:20_000] for line in head[:200])
    for each in _FORMATS:
        if each.signature and re.search(each.signature, text, re.IGNORECASE | re.MULTILINE):
            # Gazepoint's table of fixations has the columns of its samples.
            return None if each is _GAZEPOINT and not listed and plain_name(file).endswith("fixations.csv") else each
    if has_columns(file, head, "path"):
        return None
    if ending == ".csv" and has_columns(file, head, "n", "x", "y"):
        return _GAZEBASE
    if share:
        return MAPPED
    looks_like_diem = any(len(re.findall(r"[\d.]+", line)) >= 9 for line in "\n".join(head).strip().split("\n")[-2:])
    return _DIEM if ending == ".txt" and looks_like_diem else None


def has_columns(file: Path, head: list[str], *names: str) -> bool:
    return set(names) <= {name.casefold() for name in find_header(file, head, names.__contains__).names}


def _mapped_share(file: Path, head: list[str], config: ColumnsConfig) -> float:
    """1 if the header has a time and the positions of the user's mapping, and 0 if it has next to nothing of it."""
    if not config.describes_a_table:
        return 0
    layout = mapped_layout(config)
    titles = layout.titles(layout.header(file, head).names)
    needed = {
        role
        for role in layout.columns
        if role == "time" or (role in CHANNELS and role[-1] in "xy" and getattr(config, role))
    }
    if needed <= titles.keys() and any(role.endswith("x") for role in titles):
        return 1
    return 0.5 if len(titles) > 1 else 0


def unknown_format(file: Path, *, or_manifest: bool = False) -> InputError:
    if advice := _UNCONVERTED.get(ending_of(file)):
        return InputError(advice, file)
    if is_empty(file):
        return InputError("the file is empty. Export it again, or remove it.", file)
    return InputError(
        f"this is no recording of a known form ({KNOWN})"
        f"{only_if(or_manifest, ', and no manifest, which has a path column')}. "
        "For any other table, name its columns: --columns.time, --columns.time-unit, --columns.x and --columns.y.",
        file,
    )
