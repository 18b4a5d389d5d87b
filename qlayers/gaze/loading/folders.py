"""Finds the recordings in a folder and below it."""

from pathlib import Path

from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.folders import SHEET_ENDINGS, ending_of, files_below
from qlayers.files.messages import left_out
from qlayers.files.progress import passing_bar
from qlayers.files.text import plain_name, read_head
from qlayers.gaze.loading.opening import Opener
from qlayers.gaze.readers import bids_files
from qlayers.gaze.readers.advice import table_advice
from qlayers.gaze.readers.formats import (
    KNOWN,
    Format,
    format_of,
    has_columns,
    is_table,
    is_unconverted,
    unknown_format,
)
from qlayers.gaze.recording import Recording


def read_folder(folder: Path, opener: Opener, *, labelled: bool) -> list[Recording]:
    found, pattern = _once_each(files_below(folder), opener), opener.settings.reading.names
    asked_for = {file for file in found if opener.labels_in_name(file) is not None}
    if labelled and pattern and not asked_for:
        names = some_of(file.relative_to(folder).as_posix() for file in found) or "nothing"
        raise InputError(f"no file is named {pattern}. The folder holds {names}. Correct --reading.names.", folder)
    formats: dict[Path, Format | None] = {}
    unreadable: dict[Path, InputError] = {}
    for file in found:
        try:
            format = format_of(file, opener.settings.columns, listed=False)
            if format or (file in asked_for and _must_be_gaze(file, pattern)):
                formats[file] = format
        except InputError as fault:
            unreadable[file] = fault

    files = list(formats)
    if labelled and pattern:
        files = [file for file in files if file in asked_for]
    elif labelled and any(_is_named(file, formats[file]) for file in files):
        files = [file for file in files if _is_named(file, formats[file]) or _may_state_subject(formats[file], opener)]
    # A text file that cannot even be looked at is a fault only if it looks like one of the recordings.
    endings = {ending_of(file) for file in files if not _is_named(file, formats[file])} | {".asc"}
    for file, error in unreadable.items():
        if (
            not files
            or bids_files.FILE_NAME.fullmatch(file.name)
            or (file in asked_for if pattern else ending_of(file) in endings)
        ):
            opener.faults.append(error)
    if not files and not opener.faults:
        raise _nothing_found(folder, found, opener)
    if unnamed := [file.name for file in sorted(formats.keys() - set(files))]:
        reason = f"not named {pattern}" if pattern else "whose names do not tell the subject"
        left_out(f"{counted(len(unnamed), 'file')} {reason}: {some_of(unnamed)}")
    if others := _passed_over([file for file in found if file not in formats], files):
        left_out(f"{counted(len(others), 'file')} of no known format: {some_of(others)}")

    with passing_bar("reading", files) as progress:
        for file in progress:
            with opener.gathering_faults():
                opener.gather(file, file.relative_to(folder).as_posix(), formats[file])
    return [recording for (trials,) in opener.gathered() for recording in trials]


def _once_each(files: list[Path], opener: Opener) -> list[Path]:
    """Without the files whose gaze another holds too, unless the user's pattern asks for them."""
    texts = [file for file in files if ending_of(file) not in SHEET_ENDINGS and is_table(file)]
    tables = {(file.parent, Path(plain_name(file)).stem) for file in texts}
    converted = {Path(plain_name(file)).stem for file in files if ending_of(file) == ".asc"}
    has_bids = any(bids_files.FILE_NAME.fullmatch(file.name) for file in texts)

    def is_second(file: Path) -> bool:
        if file.name.startswith("gaze_positions_on_surface"):
            return (file.parent.parent, "gaze_positions") in tables
        if ending_of(file) == ".edf":
            return file.stem.casefold() in converted or (has_bids and "sourcedata" in file.parts)
        return ending_of(file) in SHEET_ENDINGS and (file.parent, file.stem.casefold()) in tables

    names = opener.settings.reading.names.casefold()
    return [
        file
        for file in files
        if not is_second(file) or (opener.labels_in_name(file) is not None and names.endswith(ending_of(file)))
    ]


def _must_be_gaze(file: Path, pattern: str) -> bool:
    """A pattern that names the ending asks for the file, whatever it holds. A manifest or a split is still none."""
    return (
        ending_of(file) == ending_of(Path(pattern))
        and not bids_files.FILE_NAME.fullmatch(file.name)
        and not _lists_data(file)
    )


def _lists_data(file: Path) -> bool:
    return is_table(file) and any(has_columns(file, name) for name in ("path", "split", "fold"))


def _is_named(file: Path, format: Format | None) -> bool:
    return bool(format and format.named and format.named.fullmatch(file.name))


def _may_state_subject(format: Format | None, opener: Opener) -> bool:
    return format is not None and (
        format.states_subject or (not format.named and bool(opener.settings.columns.subject))
    )


def _passed_over(others: list[Path], files: list[Path]) -> list[str]:
    """What a user may have taken for recordings: files with the same ending, and those still to be converted."""
    endings, stems = {ending_of(file) for file in files}, {Path(plain_name(file)).stem for file in files}
    return [
        file.name
        for file in others
        if ((is_unconverted(file) or ending_of(file) in SHEET_ENDINGS) and file.stem.casefold() not in stems)
        or (ending_of(file) in endings and not file.name.startswith("sub-") and not _lists_data(file))
    ]


def _nothing_found(folder: Path, found: list[Path], opener: Opener) -> InputError:
    if unconverted := [file for file in found if is_unconverted(file)]:
        return unknown_format(unconverted[0])
    for physio in (file for file in found if bids_files.FILE_NAME.fullmatch(file.name)):
        opener.open(physio, physio.name)  # says why it is no eye tracking
    for table in (file for file in found if is_table(file) and not _lists_data(file)):
        if opener.settings.columns.describes_a_table or table_advice(read_head(table)):
            opener.open(table, table.name)  # says which column it lacks, or which it has
    return InputError(
        f"found no recordings in this folder or below. The known formats are {KNOWN}. For any other table, name its "
        "columns: --columns.time, --columns.time-unit, --columns.x and --columns.y.",
        folder,
    )
