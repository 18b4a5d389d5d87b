"""95% intervals. Resampling shows no doubt where nothing went wrong, so none is narrower than its tests allow."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

_TAIL = 0.025


class Interval(NamedTuple):
    low: float
    high: float

    def __str__(self) -> str:
        return self.shown()

    def shown(self, form: str = ".3f") -> str:
        """Ends that would look alike get more digits."""
        digits = int(form[-2])
        low, high = (f"{end:{form}}" for end in self)
        return f"{low} to {high}" if low != high or digits == 9 else self.shown(f"{form[:-2]}{digits + 1}{form[-1]}")


def resampled(units: int, seed: int, draws: int) -> Int[np.ndarray, "draws units"]:
    """The bootstrap: how often each independent unit, such as a person, counts in each draw."""
    return np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), draws)


def of_draws(values: Float[np.ndarray, " draws"], least: Interval) -> Interval:
    """The percentiles of the draws that have a value, widened to hold `least`."""
    known = values[np.isfinite(values)]
    return _hull(Interval(*np.quantile(known, [_TAIL, 1 - _TAIL])), least) if len(known) else least


def of_mean(mean: float, standard_error: float | None, units: int, least: Interval) -> Interval:
    """Student's, widened to hold `least`."""
    margin = special.stdtrit(units - 1, 1 - _TAIL) * standard_error if standard_error else 0.0
    return _hull(Interval(mean - margin, mean + margin), least)


def of_rate(rate: float, tests: float) -> Interval:
    """Clopper and Pearson's, for independent tests. It holds at a rate of 0 or 1."""
    hits, misses = rate * tests, (1 - rate) * tests
    low = special.betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0
    return Interval(float(low), float(special.betaincinv(hits + 1, misses, 1 - _TAIL)) if misses > 0 else 1.0)


def of_unseen(difference: float, tests: float) -> Interval:
    """For a difference of rates: so many tests can all miss a share of cases in which it goes either way."""
    share = -math.expm1(math.log(_TAIL) / tests)
    return Interval(difference - share * (1 + difference), difference + share * (1 - difference))


def _hull(one: Interval, other: Interval) -> Interval:
    return Interval(float(min(one.low, other.low)), float(max(one.high, other.high)))
