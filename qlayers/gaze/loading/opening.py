"""Opens the files of a data set one by one, and gathers the faults of all of them."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from qlayers.files.errors import InputError, counted, only_if, some_of
from qlayers.files.messages import noting, warn
from qlayers.files.text import LARGEST_FILE, composed, wrong_encoding
from qlayers.gaze.geometry import with_screen
from qlayers.gaze.loading.cache import RecordingCache
from qlayers.gaze.loading.cache_keys import CODE_KEY, content_key
from qlayers.gaze.loading.packing import Parsed
from qlayers.gaze.names import LABELS
from qlayers.gaze.patterns import labels_in, name_pattern
from qlayers.gaze.readers.formats import MAPPED, Format, format_of, is_empty, is_unconverted, unknown_format
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.readers.sitting import Block, Sitting
from qlayers.gaze.recording import Exported, Recording, cut_as_asked
from qlayers.gaze.settings import GazeSettings
from qlayers.gaze.spacing import spaced_whole, warn_of_mending


@dataclasses.dataclass
class Opener:
    settings: GazeSettings
    even: bool
    cache: RecordingCache = dataclasses.field(default_factory=RecordingCache)
    faults: list[InputError] = dataclasses.field(default_factory=list)
    mended: dict[str, Mapping[str, int]] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def gathering_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as fault:
            self.faults.append(fault.with_traceback(None))  # the frames would keep the file's samples in memory

    def settle(self, recordings: list[Recording], source: Path | str) -> None:
        """Raises the faults together, unless the user asked to skip them and something is left."""
        warn_of_mending(self.mended)
        if self.settings.reading.skip_bad_files and recordings:
            for fault in sorted(map(str, self.faults)):
                warn(fault, "Skipped ")
        elif len(self.faults) == 1 and not recordings:
            raise self.faults[0]
        elif self.faults:
            cure = only_if(recordings, "To go on without, add --reading.skip-bad-files.")
            if len(self.faults) == 1:
                raise InputError(f"{self.faults[0]} {cure}")
            listed = "".join(f"\n  {fault}" for fault in sorted(self.faults, key=str))
            raise InputError(f"found {counted(len(self.faults), 'fault')}. {cure}".strip() + listed, source)

    def labels_in_name(self, file: Path) -> dict[str, str] | None:
        """None unless the user's pattern fits."""
        pattern = self.settings.reading.names
        found = name_pattern(composed(pattern)).search(composed(file.absolute().as_posix())) if pattern else None
        return labels_in(found) if found else None

    def gather(
        self,
        file: Path,
        name: str,
        format: Format | None = None,
        cut: Callable[[Sitting], list[list[Recording]]] | None = None,
        request: object = None,
    ) -> None:
        """Adds a file to what `gathered` returns: its trials, or what `cut` makes of it as `request` says in JSON."""
        format = format or format_of(file, self.settings.columns, listed=True)
        key = self._key(file, name, format, request)
        if (parsed := self.cache.reuse(key)) is not None:
            for doubt in parsed.doubts:
                warn(doubt, lead="")
            self.mended[name] = parsed.mended
            return
        earlier_faults = len(self.faults)
        with noting() as doubts:
            sitting = self.open(file, name, format)
            groups = cut(sitting) if cut else [self.trials(sitting, file)]
        # A fault must be raised again next time, and a file may change while it is parsed.
        is_reusable = len(self.faults) == earlier_faults and key == self._key(file, name, format, request)
        self.cache.add(key if is_reusable else None, Parsed(groups, list(doubts), sitting.mended))

    def gathered(self) -> list[list[list[Recording]]]:
        """The groups of recordings of each file."""
        return [parsed.groups for parsed in self.cache.finish()]

    def _key(self, file: Path, name: str, format: Format | None, request: object) -> bytes | None:
        """None for a file that cannot be hashed. Its reader will say why."""
        format = format or MAPPED
        with contextlib.suppress(OSError):
            if self.cache.is_on and file.is_file() and file.stat().st_size <= LARGEST_FILE:
                files = [file, *format.companions(file)]
                places = [str(each.absolute()) for each in files]
                return content_key(files, [CODE_KEY.hex(), places, name, format.name, request])
        return None

    def open(self, file: Path, name: str, format: Format | None = None) -> Sitting:
        format = format or format_of(file, self.settings.columns, listed=True)
        if format is None and (not self.settings.columns.describes_a_table or is_unconverted(file) or is_empty(file)):
            raise unknown_format(file)
        format = format or MAPPED  # which then says what the header lacks
        read = format.read(file, name, self.settings.columns)
        if isinstance(read, Rows):
            read = read.sitting(name)
        elif isinstance(read, Recording):
            # Stored models know a file of one trial by the hash of its evenly spaced samples.
            whole, mended = spaced_whole(read, file, even=self.even)
            read = Sitting(whole, [Block(0, whole.rate)], mended=mended)
        if not read.whole.has_gaze:
            raise InputError("every sample is missing. Remove the recording.", file)
        about: dict = {"format": format.name}
        if isinstance(read.whole, Exported):
            about |= {"messages": len(read.messages), "message_words": read.message_words}
        return dataclasses.replace(read, whole=dataclasses.replace(read.whole, **about))

    def trials(self, sitting: Sitting, file: Path, labels: Mapping[str, str] = {}) -> list[Recording]:
        return self._finished(sitting.trials(self.settings.reading, file), sitting, file, labels)

    def span(
        self,
        sitting: Sitting,
        file: Path,
        labels: Mapping[str, str],
        start: float,
        end: float,
        table: Path | str,
        line: int,
    ) -> list[Recording]:
        """What a row of a manifest cuts out, across any blocks and messages."""
        whole = sitting.whole
        if whole.end + 1 < end < math.inf:
            ends = f"ends at {end:g} s, but {whole.path} at {whole.end:.0f} s"
            warn(
                f"{f'line {line} of {table.name}' if isinstance(table, Path) else f'row {line} of the {table}'} {ends}."
            )
        spans = sitting.labelled_as_at(cut_as_asked(whole, start, end, table, line))
        return self._finished(spans, sitting, file, labels)

    def _finished(
        self, trials: list[Recording], sitting: Sitting, file: Path, labels: Mapping[str, str]
    ) -> list[Recording]:
        given: dict = (self.labels_in_name(file) or {}) | dict(labels)
        if len(people := sorted({trial.subject for trial in trials})) > 1 and "subject" in given:
            if composed(given["subject"]) not in people:
                raise InputError(f"this holds several people ({some_of(people)}), but not {given['subject']}.", file)
            trials = [trial for trial in trials if trial.subject == composed(given["subject"])]
        trials = [dataclasses.replace(trial, **given) for trial in trials]
        if any("\ufffd" in getattr(trial, label) for trial in trials for label in LABELS):
            raise InputError(f"a name in it cannot be read, since {wrong_encoding()}", file)
        spaced = sitting.spaced(trials, file, even=self.even)
        self.mended[sitting.whole.path] = sitting.mended
        return [with_screen(trial, self.settings.screen) for trial in spaced]
