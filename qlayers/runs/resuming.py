"""Makes sure that a resumed run is the one that was stopped, and else says what differs."""

import contextlib
import dataclasses
import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from qlayers.files.errors import InputError, some_of
from qlayers.files.sections import flatten
from qlayers.files.settings_files import read_toml
from qlayers.files.text import read_text
from qlayers.files.writing import write_text
from qlayers.runs.config import RunConfig
from qlayers.runs.folder import RunFolder
from qlayers.runs.recipes import resolve_config

_PIECES = "checkpoints/data.json"
_CURE = "Resume with the same --data and --splits, or start a new run with another --out."


class Fingerprint:
    """Of the data, as named pieces such as recordings, and of the split. A new name alone changes nothing."""

    def __init__(self, data: Iterable[tuple[str, bytes]], split: pd.DataFrame) -> None:
        self._split = split
        self._pieces = [[name, hashlib.sha256(content).hexdigest()[:32]] for name, content in data]
        texts = {"data": "".join(digest for _, digest in self._pieces), "split": split.to_csv(lineterminator="\n")}
        self.hashes = {f"{name}_hash": hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}

    def store(self, folder: RunFolder) -> None:
        (folder.path / _PIECES).parent.mkdir(exist_ok=True)
        write_text(folder.path / _PIECES, json.dumps(self._pieces))
        folder.write_table("split.csv", self._split)

    def refuse_other(self, folder: RunFolder) -> None:
        for name, describe in (("data", self._data_differences), ("split", self._split_differences)):
            if getattr(folder.record(), f"{name}_hash") != self.hashes[f"{name}_hash"]:
                differences = ""
                with contextlib.suppress(ValueError, TypeError):  # what would tell may be deleted or damaged
                    differences = f" ({describe(folder) or 'the order differs'})"
                fault = f"the {name} is not the one that this run was started on{differences}."
                raise InputError(f"{fault} {_CURE}", folder.path)

    def _data_differences(self, folder: RunFolder) -> str:
        stored = folder.read_json(_PIECES, list[list[str]])
        new, gone = _unmatched(self._pieces, stored), _unmatched(stored, self._pieces)
        changed = set(new) & set(gone)
        return _listed(changed=sorted(changed), new=sorted(set(new) - changed), missing=sorted(set(gone) - changed))

    def _split_differences(self, folder: RunFolder) -> str:
        with tempfile.TemporaryDirectory() as scratch:  # to compare the rows as they are written
            given = dataclasses.replace(folder, path=Path(scratch))
            given.write_table("split.csv", self._split)
            now, before = (Counter(read_text(each.path / "split.csv").splitlines()) for each in (given, folder))
        return _listed(now=[*map(repr, now - before)], before=[*map(repr, before - now)])


def newer_fields(config_type: type[RunConfig], folder: RunFolder) -> dict[str, Any]:
    """Those that a stored run predates, as they were for it. A recipe may have set them since."""
    stated = flatten(read_toml(folder.config_file))
    meant = flatten(resolve_config(config_type, folder.config_file, {}).model_dump(mode="json"))
    return {field: value for field, value in meant.items() if field not in stated}


def refuse_other_config(config: RunConfig, folder: RunFolder) -> None:
    stored = flatten(resolve_config(type(config), folder.config_file, {}).model_dump(mode="json"))
    given = flatten(config.model_dump(mode="json"))
    if other := [field for field in given | stored if given.get(field) != stored.get(field)]:
        differences = "; ".join(f"{field} = {stored.get(field)}, not {given.get(field)}" for field in other)
        raise InputError(
            f"this run was started with {differences}. "
            "Resume with the same settings, or start a new run with another --out.",
            folder.path,
        )


def _unmatched(pieces: list[list[str]], others: list[list[str]]) -> list[str]:
    surplus = Counter(digest for _, digest in pieces) - Counter(digest for _, digest in others)
    return [name for name, digest in pieces if digest in surplus]


def _listed(**groups: list[str]) -> str:
    return "; ".join(f"{kind}: {some_of(names, 3)}" for kind, names in groups.items() if names)
