"""The user's own function as a judge."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from steerer.judges.classifier import verdict
from steerer.types.conditions import Kind
from steerer.types.errors import InputError, describe
from steerer.types.protocols import Verdict

_CONTRACT = "it must take a list of replies and return a list with a number for each"


class FunctionJudge:
    """A function from a list of replies to a score, or a `{label: probability}`, for each.

    It also gets `messages` and `label` if it has parameters of those names. A score of 0.5 or
    more counts as expressed.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._function = function
        self._wants = list(inspect.signature(function).parameters)[1:]

    def knows(self, kind: Kind, label: str) -> bool:
        """It can tell one label from another only if it is told the label."""
        return "label" in self._wants

    def score(self, label: str, replies: Sequence[str], messages: Sequence[str]) -> Any:
        """One verdict for each reply, to be awaited if the function is async."""
        offered = {"label": label, "messages": list(messages)}
        wanted = {name: value for name, value in offered.items() if name in self._wants}

        def read(scores: Any) -> list[Verdict]:
            verdicts = [
                verdict(s, label) if isinstance(s, Mapping) else Verdict(float(s), bool(s >= 0.5))
                for s in (scores if isinstance(scores, Iterable) else ())
            ]
            if len(verdicts) != len(replies) or not all(math.isfinite(v.score) for v in verdicts):
                raise InputError(f"the judge {self.name} gave something else: {_CONTRACT}")
            return verdicts

        async def later() -> list[Verdict]:
            with self._errors():
                return read(await answer)

        with self._errors():
            answer = self._function(list(replies), **wanted)
            return later() if inspect.isawaitable(answer) else read(answer)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            message = f"the judge {self.name} raised {describe(error)}; {_CONTRACT}"
            raise InputError(message) from error
