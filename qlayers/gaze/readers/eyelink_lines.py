"""The lines of an EyeLink ASC file: samples, events and messages, gathered by recording block."""

import contextlib
import csv
import dataclasses
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from qlayers.files.errors import InputError, counted
from qlayers.files.long_tables import refuse_rows
from qlayers.gaze.clock import RATES
from qlayers.gaze.readers.eyelink_fields import KnownFields
from qlayers.gaze.screen import PIXELS

_EYES = {"LEFT": "left", "RIGHT": "right", "L": "left", "R": "right"}
_UNITS = {"GAZE": PIXELS, "HREF": "HREF units", "PUPIL": "camera units"}
# In the order of painting: the tracker reports a blink inside a saccade.
ASC_EVENTS = {"FIX": "fixation", "SACC": "saccade", "BLINK": "blink"}
_MISSING = (".", "NaN", "nan", "NAN", "NA")
_NO_POSITION = 1e7  # the tracker's own mark of a missing value is 1e8
_LATEST = 2.0**53
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SAMPLE = re.compile(r"\s*(\d+)([.,]\d+)?(\s+(-?[\d.,]+|nan)){3}", re.ASCII | re.IGNORECASE)


@dataclasses.dataclass
class AscBlock:
    """From a START line to its END line. Times are the tracker's milliseconds."""

    line: int
    start: float
    eyes: list[str]
    geometry: dict[str, float]
    rate: float = 0.0
    units: str = PIXELS
    prescaler: float = 1.0
    fields: int = 0  # of every sample line; the columns of the head target may come and go
    has_target: bool = False
    stamps: list[Float[np.ndarray, " rows"]] = dataclasses.field(default_factory=list)
    values: list[Float[np.ndarray, "rows columns"]] = dataclasses.field(default_factory=list)
    events: list[tuple[str, str, float, float]] = dataclasses.field(default_factory=list)
    unfinished: dict[tuple[str, str], float] = dataclasses.field(default_factory=dict)


class AscParser:
    """Reads other lines one by one, and the sample lines of a block many at once."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.blocks: list[AscBlock] = []
        self.messages: list[tuple[float, str]] = []
        self.unread: list[int] = []
        self._open: AscBlock | None = None
        self._geometry: dict[str, float] = {}
        self._latest, self._count = 0.0, 0
        self._rows: list[bytes] = []
        self._lines: list[range] = []
        self._unstarted = 0  # the first line of samples that have no START line
        self._last_row, self._known = "", KnownFields()

    def is_cut(self, lines: list[str]) -> bool:
        """Whether a last line that has no line break lacks anything that is read of it."""
        fields = lines[-1].split()
        if not fields[0][0].isdigit():
            needed = {"MSG": 3, "START": 5, "SAMPLES": 9, "PRESCALER": 3}.get(keyword := fields[0].upper(), 2)
            return len(fields) < ({"S": 4, "E": 5}.get(keyword[0], 0) if keyword[1:] in ASC_EVENTS else needed)
        before = next((line for line in reversed(lines[:-1]) if _SAMPLE.match(line)), self._last_row).split()
        decimals = [len(re.sub(r"^-?\d*", "", row[-1])) for row in (fields, before or fields)]
        return len(fields) < max(4, len(before)) or decimals[0] < decimals[1]

    def read(self, first: int, text: str) -> None:
        content = text.encode() + (b"" if text.endswith("\n") else b"\n")
        characters = np.frombuffer(content, np.uint8)
        starts = np.append(0, np.flatnonzero(characters == ord("\n")) + 1)
        initials = characters[starts[:-1]]
        others = np.flatnonzero((initials < ord("0")) | (initials > ord("9")))
        done, place = 0, 0
        for index, start, stop in zip(
            others.tolist(), starts[others].tolist(), starts[others + 1].tolist(), strict=True
        ):
            if index > done:
                self._add_rows(range(first + done, first + index), content[place:start])
            if stop - start > 1 and (line := content[start : stop - 1].decode()).strip():
                self._read_line(first + index, line)
            done, place = index + 1, stop
        if place < len(content):
            self._add_rows(range(first + done, first + len(initials)), content[place:])
        self._parse_rows()

    def _add_rows(self, lines: range, rows: bytes) -> None:
        if self._open is not None:
            self._rows.append(rows)
            self._lines.append(lines)
            return
        texts = rows.decode().split("\n")[:-1]
        for index, row in enumerate(texts):  # anything else is the rest of a message
            if _SAMPLE.match(row):
                if self.blocks:
                    raise self._no_start(lines[index])
                self._unstarted, self._open = lines[index], _block_of_samples(lines[index], row, self._geometry)
                self.blocks.append(self._open)
                return self._add_rows(lines[index:], "\n".join([*texts[index:], ""]).encode())

    def _no_start(self, line: int) -> InputError:
        fault = "this sample has no START line above it, though others have. Restore it, or convert the EDF file again."
        return InputError(fault, self.file, line)

    def _read_line(self, line: int, text: str) -> None:
        block, (keyword, *fields) = self._open, text.upper().split()
        if keyword == "MSG":
            self._read_message(line, text, fields)
        elif keyword in ("START", "END"):
            if self._unstarted:
                raise self._no_start(self._unstarted)
            self._parse_rows()
            self._open = None
            if keyword == "START":
                self._open = AscBlock(line, self._number(line, fields, 0), _eyes_among(fields), self._geometry)
                self.blocks.append(self._open)
        elif block is None:
            return
        elif keyword in ("SAMPLES", "PRESCALER"):
            self._read_form(line, keyword, fields, block)
        elif keyword[0] in "SE" and keyword[1:] in ASC_EVENTS:
            if not fields or fields[0] not in _EYES:
                raise InputError(f"{keyword} names no eye, L or R. Correct the line, or remove it.", self.file, line)
            event, start = (_EYES[fields[0]], ASC_EVENTS[keyword[1:]]), self._number(line, fields, 1)
            block.unfinished[event] = start
            if keyword[0] == "E":
                block.events.append((*event, block.unfinished.pop(event), self._number(line, fields, 2)))
        elif (sample := _SAMPLE.match(text)) and float(sample[1]) >= block.start:  # calibration is indented too
            self._add_rows(range(line, line + 1), text.encode() + b"\n")
        elif keyword[0] not in "#;/*>" and keyword not in ("EVENTS", "VPRESCALER", "PUPIL", "INPUT", "BUTTON"):
            self.unread.append(line)

    def _read_message(self, line: int, text: str, fields: list[str]) -> None:
        time = self._number(line, fields, 0)
        if len(fields) > 1:
            # A whole number before the text is how long ago that happened.
            offset = int(fields[1]) if fields[2:] and re.fullmatch(r"[-+]?\d{1,7}", fields[1], re.ASCII) else 0
            self.messages.append((time - offset, text.split(maxsplit=2)[2].strip()))
        # The first is what the tracker measures in; the second only what the experiment says of its display.
        found = re.search(r"(GAZE|DISPLAY)_COORDS[\s=]+((?:-?\d{1,5}(?:[.,]\d+)?\s*?){4})$", " ".join(fields[1:8]))
        corners = [float(number.replace(",", ".")) for number in found[2].split()] if found else []
        if found and len(corners) == 4 and (found[1] == "GAZE" or not self._geometry):
            self._geometry = _geometry(*corners)
            if self._open is not None and not self._open.geometry:
                self._open.geometry = self._geometry

    def _read_form(self, line: int, keyword: str, fields: list[str], block: AscBlock) -> None:
        if block.stamps or self._rows:
            raise InputError(f"{keyword} follows samples, so a START line is lost. Restore it.", self.file, line)
        if keyword == "PRESCALER":
            block.prescaler = self._number(line, fields, 0, least=1)
            return
        block.eyes, block.has_target = _eyes_among(fields) or block.eyes, "HTARGET" in fields
        block.units = next((_UNITS[field] for field in fields if field in _UNITS), PIXELS)
        if "RATE" in fields:
            block.rate = self._number(line, fields, fields.index("RATE") + 1, *RATES)

    def _number(self, line: int, fields: list[str], index: int, least: float = 0, most: float = _LATEST) -> float:
        field = fields[index].replace(",", ".") if index < len(fields) else ""
        if not ((field.isdigit() and field.isascii()) or _NUMBER.fullmatch(field)) or not least <= float(field) <= most:
            wanted = f"a number from {least:g} to {most:g}" if most < _LATEST else "a time or another number"
            raise InputError(f"found {field!r} where {wanted} belongs. Correct the line.", self.file, line)
        return float(field)

    def _parse_rows(self) -> None:
        block, runs = self._open, self._lines
        if block is None or not runs:
            return
        text = b"".join([b"\n", *self._rows]).replace(b",", b".")
        lines = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        self._rows, self._lines, self._count = [], [], self._count + len(lines)
        self._last_row = text[text.rfind(b"\n", 0, -1) :].decode()
        refuse_rows(self.file, self._count)
        if not block.eyes:
            raise InputError("this START line names no eye, LEFT or RIGHT. Correct it.", self.file, block.line)
        width = 1 + 3 * len(block.eyes)
        fields = len(self._last_row.split())
        is_usual = block.has_target or fields == (block.fields or fields)
        numbers = self._known.numbers(text, len(lines), width) if is_usual else None
        if numbers is None:
            self._check_fields(block, _count_fields(text), lines, width)
            numbers = self._numbers(text, lines, width)
        block.fields = block.fields or fields
        stamps = numbers[:, 0].copy()
        for row in np.flatnonzero(~(np.diff(stamps, prepend=self._latest) >= 0) | (stamps > _LATEST)):
            fault = f"time {stamps[row]:.15g} follows {stamps[row - 1] if row else self._latest:.15g}"
            raise InputError(f"{fault}. Time must rise: correct the line, or split the file.", self.file, lines[row])
        self._latest = stamps[-1]
        values = numbers[:, 1:]
        values[np.abs(values) >= _NO_POSITION] = np.nan
        if block.prescaler != 1:
            values = values / np.tile([block.prescaler] * 2 + [1], len(block.eyes))
        block.stamps.append(stamps)
        block.values.append(values.astype(np.float32))

    def _check_fields(
        self, block: AscBlock, fields: Int[np.ndarray, " rows"], lines: Int[np.ndarray, " rows"], width: int
    ) -> None:
        block.fields = block.fields or max(width, int(np.median(fields)))
        for row in np.flatnonzero(fields < width if block.has_target else fields != block.fields):
            fault = f"the sample has {counted(fields[row], 'field')}, but needs {block.fields}"
            raise InputError(f"{fault}. Correct it, or remove it.", self.file, lines[row])

    def _numbers(self, text: bytes, lines: Int[np.ndarray, " rows"], width: int) -> Float[np.ndarray, "rows width"]:
        options = {"header": None, "na_values": _MISSING, "keep_default_na": False, "quoting": csv.QUOTE_NONE}
        with contextlib.suppress(ValueError, TypeError):
            numbers = pd.read_csv(io.BytesIO(text), sep=r"\s+", usecols=range(width), dtype=float, **options).to_numpy()
            if numbers.shape == (len(lines), width):
                return numbers
        cells = [re.findall("[^\0- ]+", row)[:width] for row in text.decode().split("\n")[1:-1]]
        for line, row in zip(lines, cells, strict=True):
            if wrong := [cell for cell in row if cell not in _MISSING and not _NUMBER.fullmatch(cell)]:
                fault = f"the sample has {wrong[0]!r} where a number or a dot belongs. Correct it, or remove it."
                raise InputError(fault, self.file, line)
        return np.array([[np.nan if cell in _MISSING else float(cell) for cell in row] for row in cells])


def _count_fields(text: bytes) -> Int[np.ndarray, " lines"]:
    """`text` begins and ends with a line break. Splitting each line would take as long as parsing it."""
    characters = np.frombuffer(text, np.uint8)
    filled = characters > ord(" ")
    return np.diff(np.flatnonzero(filled[1:] > filled[:-1]).searchsorted(np.flatnonzero(characters == ord("\n"))))


def _block_of_samples(line: int, row: str, geometry: dict[str, float]) -> AscBlock:
    """`edf2asc -s` writes samples alone. They have three flags for one eye and five for two, and name no eye."""
    fields = row.split()
    flags = next((field for field in fields[4:] if re.fullmatch(r"[.A-Z]{3,}", field) and field != "NAN"), "")
    has_both = len(flags) == 5 if len(flags) in (3, 5) else len(fields) > 6
    eyes = ["left", "right"] if has_both else [""]
    return AscBlock(line, 0, eyes, geometry, has_target=bool(flags) and fields[-1] != flags)


def _eyes_among(fields: list[str]) -> list[str]:
    return [_EYES[eye] for eye in ("LEFT", "RIGHT") if eye in fields]


def _geometry(left: float, top: float, right: float, bottom: float) -> dict[str, float]:
    """Experiments write the last pixel as 1919 or as 1920, and screens have even sizes."""
    width, height = (size + size % 2 for size in (right - left, bottom - top))
    if min(width, height) <= 0:
        return {}
    return {"width_px": width, "height_px": height, "zero_x": -left / width + 0.0, "zero_y": -top / height + 0.0}
