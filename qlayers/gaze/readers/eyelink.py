"""SR Research's EyeLink recordings, as EDF files or as the ASC text that edf2asc makes of them."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int8

from qlayers.files.errors import InputError, counted
from qlayers.files.long_tables import warn_of_cut_line
from qlayers.files.messages import warn
from qlayers.files.text import read_chunks, read_head
from qlayers.gaze.channels import mask_lost
from qlayers.gaze.clock import ONE_BLOCK, measured_rate
from qlayers.gaze.labels import EVENTS, TRACKER, UNKNOWN, of_either_eye, with_events
from qlayers.gaze.names import CHANNELS
from qlayers.gaze.readers.edf import edf_chunks
from qlayers.gaze.readers.eyelink_lines import ASC_EVENTS, AscBlock, AscParser
from qlayers.gaze.readers.row_times import spread_repeats
from qlayers.gaze.readers.sitting import Block, Sitting
from qlayers.gaze.recording import Exported


def read_eyelink(file: Path, name: str) -> Sitting:
    """Reads one file, which the user calls `name`."""
    read_head(file)  # refuses what is not text
    return _read(read_chunks(file), file, name)


def read_edf(file: Path, name: str) -> Sitting:
    return _read(edf_chunks(file), file, name)


def _read(chunks: Iterable[tuple[int, str]], file: Path, name: str) -> Sitting:
    parser = AscParser(file)
    for first, text in chunks:
        text = text.replace("\0", "\ufffd")
        whole, mark, last = text.rpartition("\n") if text[-1] != "\n" else ("", "", "")
        if last.strip() and parser.is_cut([*whole.split("\n"), last]):
            warn_of_cut_line(name, first + text.count("\n"))
            text = whole + mark
        parser.read(first, text)
    blocks = [block for block in parser.blocks if block.stamps]
    if not blocks:
        raise InputError(
            "there are no samples between START and END lines. Convert the EDF file again with edf2asc, without -e.",
            file,
        )
    if parser.unread:
        lines_left = counted(len(parser.unread), "line")
        warn(f"passed over {lines_left} among the samples of {name}, from line {parser.unread[0]} on.")
    if losses := [text for _, text in parser.messages if re.search(r"\bMESSAGES? LOST\b", text, re.IGNORECASE)]:
        said = f"{counted(len(losses), 'time')} that the tracker lost messages ({losses[0][:60]})"
        warn(f"{name} says {said}. Trials that are cut by messages may be missing or joined.")
    return _sitting(blocks, parser.messages, file, name)


def _sitting(blocks: list[AscBlock], messages: list[tuple[float, str]], file: Path, name: str) -> Sitting:
    channels = tuple(each for each in CHANNELS if any(each.rpartition("_")[0] in block.eyes for block in blocks))
    stamps = np.concatenate([part for block in blocks for part in block.stamps])
    samples = np.full((len(stamps), len(channels)), np.nan, np.float32)
    times, events, found, row = stamps.copy(), [], [], 0
    for block in blocks:
        if block.units != blocks[0].units:
            raise InputError(f"this block is in {block.units}, but the first in {blocks[0].units}.", file, block.line)
        first, column = row, channels.index(f"{block.eyes[0]}_x".lstrip("_"))
        while block.values:
            values = block.values.pop(0)
            samples[row : row + len(values), column : column + values.shape[1]] = values
            row += len(values)
        times[first:row] = spread_repeats(stamps[first:row], ONE_BLOCK, block.rate and 1e3 / block.rate)
        rate = block.rate or measured_rate(times[first:row] / 1e3, ONE_BLOCK)
        if not rate:
            raise InputError("no SAMPLES line gives this block's RATE. Convert the EDF file again.", file, block.line)
        events.append(_events(block, stamps[first:row]))
        found.append(Block(first, rate, geometry=block.geometry))
    mask_lost(samples, channels)
    rate, times = min(block.rate for block in found), np.maximum.accumulate(times - times[0]) / 1e3
    whole = Exported(samples, channels, rate, name, "", times=times, own_units=blocks[0].units)
    messages.sort(key=lambda message: message[0])
    rows = np.searchsorted(stamps, [time for time, _ in messages]).tolist()
    return Sitting(
        with_events(whole, TRACKER, np.concatenate(events)),
        found,
        list(zip(rows, (text for _, text in messages), strict=True)),
    )


def _events(block: AscBlock, stamps: Float[np.ndarray, " T"]) -> Int8[np.ndarray, " T"]:
    """An event's end line has both its times. One without lasts until that eye's next event, or the block's end."""
    events = list(block.events)
    for (eye, event), start in block.unfinished.items():
        later = [other[2] for other in block.events if other[0] == eye and other[2] > start and other[1] != "blink"]
        events.append((eye, event, start, min(later, default=np.inf) - 0.25))
    eyes = {eye: np.full(len(stamps), UNKNOWN, np.int8) for eye in block.eyes}
    for (eye, labels), event in itertools.product(eyes.items(), ASC_EVENTS.values()):
        starts, ends = np.reshape([each[2:] for each in events if each[:2] == (eye, event)], (-1, 2)).T
        for first, stop in zip(stamps.searchsorted(starts), stamps.searchsorted(ends, "right"), strict=True):
            labels[first:stop] = EVENTS.index(event)
    return of_either_eye(list(eyes.values()))
