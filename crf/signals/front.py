"""The front end that a config asks for."""

from collections.abc import Sequence

from crf.features import REDUCTIONS
from crf.segmenting.sequences import Signal
from crf.signals.config import FeaturesConfig, SignalConfig
from crf.signals.scales import ScalesFront
from crf.signals.zscores import TableFront
from qlayers.files.errors import InputError, suggestion


def front_for(training: Sequence[Signal], columns: Sequence[str], config: SignalConfig) -> ScalesFront | TableFront:
    """Beside changes, a segment's own features add little but time, so they are there only if one is named."""
    features, reductions = config.features, reductions_of(columns, config.features)
    if features.scaling == "zscore":
        return TableFront.fit(training, columns, reductions, features.noise)
    return ScalesFront.fit(training, columns, reductions if features.reduces else (), features)


def refuse_misfits(training: Sequence[Signal], config: SignalConfig) -> None:
    features = config.features
    if features.scaling == "zscore" and (features.stride > 1 or features.jitter):
        field = "stride" if features.stride > 1 else "jitter"
        raise InputError("this needs --features.scaling multiscale or changes.", f"--features.{field}")
    if features.stride > 1 and any(each.order is not None for each in training):
        raise InputError("an order of labels is learned row by row. Leave it out.", "--features.stride")
    if features.reduces and features.scaling == "changes":
        raise InputError("a sum, mean or maximum is of a column's level. Give multiscale.", "--features.scaling")


def reductions_of(columns: Sequence[str], config: FeaturesConfig) -> list[str]:
    reductions = {name.casefold(): "mean" for name in columns}
    for kind in REDUCTIONS:
        for name in getattr(config, kind):
            if name.casefold() not in reductions:
                raise InputError(f"there is no feature {name}. {suggestion(name, columns)}", f"--features.{kind}")
            reductions[name.casefold()] = kind
    return [reductions[name.casefold()] for name in columns]
