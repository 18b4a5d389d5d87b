"""A split of any items: one fit that is tested, or a fit for each fold and a last one on all."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import pandas as pd
from typing_extensions import TypedDict

from qlayers.files.errors import NotTrainableError
from qlayers.files.messages import note
from qlayers.files.splits import PARTS

Item = TypeVar("Item")


class Sizes(TypedDict):
    train: int
    validation: int
    test: int


@dataclasses.dataclass(frozen=True)
class Fold(Generic[Item]):
    """What one fit learns from, chooses by and is tested on. The fit that is stored has no name."""

    name: str
    train: list[Item]
    validation: list[Item]
    test: list[Item]

    @property
    def parts(self) -> dict[str, list[Item]]:
        return {part: getattr(self, part) for part in PARTS}

    @property
    def items(self) -> list[Item]:
        return [*self.train, *self.validation, *self.test]


@dataclasses.dataclass(frozen=True)
class Split(Generic[Item]):
    """
    Attributes:
        folds: the last one fits the model that is stored.
        table: what `split.csv` holds. Given back as `--splits`, it makes the same split.
        left_out: how much of the data is in no fold, under the keys that `metrics.json` gives it.
    """

    folds: list[Fold[Item]]
    table: pd.DataFrame
    left_out: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        groups: Mapping[str, Sequence[Item]],
        keys: Callable[[Item], Mapping[str, Any]],
        *,
        by_fold: bool,
        noun: str = "item",
        source: Path | None = None,
        hold_out: Callable[[Fold[Item]], Fold[Item]] = lambda fold: fold,
    ) -> Self:
        """
        Args:
            groups: the items by their part, or by their fold.
            keys: the columns that name an item.
            noun, source: what a message calls an item, and the file that it blames.
            hold_out: gives a fold the validation part that it lacks.
        """
        if not by_fold:
            only = Fold("", *(list(groups.get(part, ())) for part in PARTS))
            for part in ("train", "test"):
                if not only.parts[part]:
                    raise NotTrainableError(
                        f"no {noun} is in the {part} part. Mark some as {part}, or add data.", source
                    )
            only = only if only.validation else hold_out(only)
            return cls([only], _table(only.parts, keys, "split"))

        tested = {name: list(groups[name]) for name in in_order(groups) if len(groups[name])}
        if len(tested) < 2:
            raise NotTrainableError("cross-validation needs 2 folds or more with data. Add a fold.", source)
        note(f"Cross-validating over {len(tested)} folds, then fitting the stored model on all of them.")
        folds = [
            Fold(name, [each for other in tested if other != name for each in tested[other]], [], tested.get(name, []))
            for name in (*tested, "")
        ]
        return cls(list(map(hold_out, folds)), _table(tested, keys, "fold"))

    @property
    def stored(self) -> Fold[Item]:
        return self.folds[-1]

    @property
    def cross_validates(self) -> bool:
        return len(self.folds) > 1

    def sizes(self) -> Sizes:
        """What the stored model learns from and chooses by, and all that is tested."""
        tested = sum(len(fold.test) for fold in self.folds)
        return {"train": len(self.stored.train), "validation": len(self.stored.validation), "test": tested}


def in_order(names: Iterable[str]) -> list[str]:
    """So that fold 10 follows fold 9."""
    return sorted(set(names), key=lambda name: (len(name), name))


def _table(groups: Mapping[str, list[Item]], keys: Callable[[Item], Mapping[str, Any]], column: str) -> pd.DataFrame:
    return pd.DataFrame([{**keys(each), column: name} for name, items in groups.items() for each in items])
