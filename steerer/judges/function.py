"""The user's own function as a judge."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from steerer.errors import InputError, describe
from steerer.judges.classifier import verdict
from steerer.protocols import Verdict


class FunctionJudge:
    """A function from a list of replies to a score, or a `{label: probability}`, for each.

    It also gets `messages` and `label` if it has parameters of those names. A score of 0.5 or
    more counts as expressed.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._function = function
        self._wants = list(inspect.signature(function).parameters)[1:]

    def score(self, label: str, replies: Sequence[str], messages: Sequence[str]) -> list[Verdict]:
        """One verdict for each reply."""
        offered = {"label": label, "messages": list(messages)}
        contract = "it must take a list of replies and return a list with a number for each"
        try:
            scores = self._function(
                list(replies), **{k: v for k, v in offered.items() if k in self._wants}
            )
            scores = list(scores) if isinstance(scores, Iterable) else []
            verdicts = [
                verdict(s, label) if isinstance(s, Mapping) else Verdict(float(s), bool(s >= 0.5))
                for s in scores
            ]
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"the judge {self.name} raised {describe(error)}; {contract}"
            ) from error
        if len(verdicts) != len(replies) or not all(math.isfinite(v.score) for v in verdicts):
            raise InputError(f"the judge {self.name} gave something else: {contract}")
        return verdicts
