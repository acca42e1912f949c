"""Estimates with 95% intervals, and what they say about a limit."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

_Z = 1.96
Status = Literal["met", "broken", "not established"]


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure, its 95% interval, and the number of replies behind it."""

    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f}-{self.high:.2f})"

    def at_least(self, limit: float) -> Status:
        """Whether the whole interval is on one side of a lower limit."""
        return "met" if self.low >= limit else "broken" if self.high < limit else "not established"

    def at_most(self, limit: float) -> Status:
        """Whether the whole interval is on one side of an upper limit."""
        return "met" if self.high <= limit else "broken" if self.low > limit else "not established"


def share(flags: Iterable[bool], among: int = 1) -> Estimate | None:
    """The share that is true, with Wilson's interval.

    A share that was picked as the highest `among` several gets a wider one, after Bonferroni.
    """
    seen = list(flags)
    if not (n := len(seen)):
        return None
    p, z = sum(seen) / n, statistics.NormalDist().inv_cdf(1 - 0.025 / among)
    middle, scale = p + z**2 / (2 * n), 1 + z**2 / n
    reach = z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n * n))
    return Estimate(p, max(0, (middle - reach) / scale), min(1, (middle + reach) / scale), n)


def mean(values: Iterable[float]) -> Estimate | None:
    """The mean, with a normal interval."""
    seen = list(values)
    if len(seen) < 2:
        return None
    middle, reach = statistics.fmean(seen), _Z * statistics.stdev(seen) / math.sqrt(len(seen))
    return Estimate(middle, middle - reach, middle + reach, len(seen))


def paired_ratio(pairs: Iterable[tuple[bool, bool]]) -> Estimate | None:
    """How often the first of a pair is true, over how often the second is.

    The interval comes from the four kinds of pair under Jeffreys' prior. Unlike a bootstrap, it
    stays wide when a few pairs happen to agree.
    """
    counts = Counter(pairs)
    both, first, second = counts[True, True], counts[True, False], counts[False, True]
    if not both + second:
        return None
    draws = np.random.default_rng(0).gamma(np.array([both, first, second]) + 0.5, size=(20000, 3))
    low, high = np.quantile(draws[:, [0, 1]].sum(1) / draws[:, [0, 2]].sum(1), [0.025, 0.975])
    value = (both + first) / (both + second)
    return Estimate(value, min(value, float(low)), max(value, float(high)), counts.total())
