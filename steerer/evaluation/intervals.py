"""Estimates with 95% intervals, and tests of whether two policies differ."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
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
    """The mean, with a normal interval that stays within the values."""
    seen = list(values)
    if len(seen) < 2:
        return None
    middle, reach = statistics.fmean(seen), _Z * statistics.stdev(seen) / math.sqrt(len(seen))
    low, high = max(min(seen), middle - reach), min(max(seen), middle + reach)
    return Estimate(middle, low, high, len(seen))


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


def is_gain(differences: Sequence[float]) -> bool:
    """A paired permutation test, one-sided at 2.5%: is the mean above what flipped signs give?"""
    sizes = np.array([difference for difference in differences if difference])
    rng = np.random.default_rng(0)
    flipped = np.concatenate([rng.choice([-1, 1], (500, len(sizes))) @ sizes for _ in range(20)])
    return bool(np.mean(flipped >= sizes.sum() - 1e-9) <= 0.025)


def pairs_needed(differences: Sequence[float]) -> int:
    """How many pairs would show a gain of this size four times in five."""
    spread = math.sqrt(statistics.fmean(difference**2 for difference in differences))
    needed = ((_Z + 0.84) * spread / statistics.fmean(differences)) ** 2
    return max(math.ceil(needed), len(differences) + 1)


def at_least_so_many(count: int, odds: Iterable[float]) -> float:
    """The probability that `count` or more of these independent events happen."""
    distribution = np.ones(1)
    for odd in filter(None, odds):
        distribution = np.convolve(distribution, [1 - odd, odd])
    return float(distribution[count:].sum())


def no_worse(cases: Sequence[tuple[bool, Sequence[bool]]]) -> Status:
    """Each case says whether the steered reply failed, and whether each unsteered repeat did.

    If steering made no difference, any of a case's replies was as likely to fail as another. The
    limit is broken when so many steered failures would then come less than once in twenty times.
    """
    failures = sum(steered for steered, _ in cases)
    odds = [statistics.fmean([steered, *repeats]) for steered, repeats in cases]
    if at_least_so_many(failures, odds) < 0.05:
        return "broken"
    expected = sum(statistics.fmean(repeats) for _, repeats in cases if repeats)
    return "met" if failures <= expected else "not established"
