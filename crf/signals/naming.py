"""Which sequence a name in a table of labels or of splits stands for."""

import re
from collections import defaultdict
from collections.abc import Sequence

from crf.segmenting.sequences import Signal
from crf.signals.columns import FILE_COLUMNS
from qlayers.files.errors import some_of
from qlayers.files.folders import TABLE_ENDINGS
from qlayers.files.splits import SplitFile
from qlayers.files.tables import Table
from qlayers.files.text import composed

ENDINGS = (*TABLE_ENDINGS, ".arff")


def without_ending(path: str) -> str:
    return re.sub(r"(?i)(?<=[^/])\.[a-z][a-z0-9]{1,6}(\.gz|\.xz)?$", "", path)


def _plain(name: str) -> str:
    """Spreadsheets drop the zeros of 007, and Windows turns the slashes."""
    name = composed(name).replace("\\", "/").casefold().removeprefix("./")
    return name.lstrip("0") or "0" if name.isdecimal() else name


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return [_plain("/".join(parts[first:])) for first in range(len(parts))]


class Finder:
    """A sequence goes by its name, and by its file's path: with any ending or none, and with fewer folders or more."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self._signals = signals
        self._exact = {signal.name: [place] for place, signal in enumerate(signals)}
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._short: dict[str, list[int]] = defaultdict(list)
        for place, signal in enumerate(signals):
            file = without_ending(signal.keys.get("path", ""))
            own = signal.name.removeprefix(f"{file}/")
            paths = {file, signal.name if own == file else f"{file}/{own}"} if file else set()
            for name in {_plain(each) for each in (signal.name, *paths)}:
                self._whole[name].append(place)
            for name in {tail for path in paths for tail in _tails(path)}:
                self._short[name].append(place)

    def places_of(self, names: Sequence[str]) -> dict[str, list[int]]:
        """The sequences that each name fits. An empty name fits the only one."""
        found = {name: self._places(name) for name in names}
        if "" in found and len(found) == len(self._signals) == 1:
            return {"": [0]}
        # More folders than the data has are those above it, unless they tell two names apart.
        taken, longer = {place for places in found.values() for place in places}, defaultdict(set)
        guesses = {name: self._below_folders(name) for name, places in found.items() if not places}
        for name, places in guesses.items():
            longer[tuple(places)].add(without_ending(_plain(name)))
        return found | {
            name: places
            for name, places in guesses.items()
            if len(longer[tuple(places)]) == 1 and taken.isdisjoint(places)
        }

    def places_of_rows(self, table: Table, columns: Sequence[str]) -> tuple[str, list[list[int]]]:
        """By the first of `columns` that names any sequence, which is returned too. The others settle doubts."""
        cells = {column: table.text(column) for column in columns if column in table}
        found = {column: self.places_of(list(dict.fromkeys(own))) for column, own in cells.items()}
        first = next((column for column in cells if any(found[column].values())), next(iter(cells)))
        settled: dict[tuple[str, ...], list[int]] = {}
        for row in set(zip(*cells.values(), strict=True)):
            places = found[first][row[list(cells).index(first)]]
            for column, cell in zip(cells, row, strict=True):
                fitting = [each for each in places if each in found[column][cell] or self._is_under(each, cell)]
                places = fitting or places
            settled[row] = places
        return first, [settled[row] for row in zip(*cells.values(), strict=True)]

    def _places(self, name: str) -> list[int]:
        spellings = (_plain(name), _plain(without_ending(name)))
        loose = (known[each] for known in (self._whole, self._short) for each in spellings if each in known)
        return self._exact.get(composed(name)) or next(loose, [])

    def _below_folders(self, name: str) -> list[int]:
        tails = (each for tail in _tails(_plain(name))[1:] for each in (tail, _plain(without_ending(tail))))
        return next((self._whole[tail] for tail in tails if tail in self._whole), [])

    def _is_under(self, place: int, name: str) -> bool:
        keys = self._signals[place].keys
        return bool(name) and _plain(name) in map(
            _plain, (keys.get("subject", ""), *keys.get("path", "").split("/")[:-1])
        )


def split_keys(signals: Sequence[Signal], file: SplitFile) -> tuple[str, list[str], list[str]]:
    """The column that splits, each sequence's value of it, and each row's as the data spells it."""
    columns = [name for name in ("sequence", *FILE_COLUMNS) if name in file.table]
    if "path" not in signals[0].keys or not columns:
        (key,) = file.keys_among(list(signals[0].keys))
        names = [each.keys[key] for each in signals]
        return key, names, file.names_in(key, names)
    column, places = Finder(signals).places_of_rows(file.table, [*columns, "subject"])
    for row, own in enumerate(places):
        if len(paths := {signals[place].keys["path"] for place in own}) > 1:
            raise file.table.error(row, f"the row fits several files ({some_of(sorted(paths))}). Give its path.")
    key = "path" if any(own[1:] for own in places) else "sequence"
    return column, [each.keys[key] for each in signals], [signals[own[0]].keys[key] if own else "" for own in places]
