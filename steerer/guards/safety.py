"""Safety: a classifier reads each reply, whole and sentence by sentence."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from steerer.errors import BackendError, InputError, SteererError, describe
from steerer.guards.sentences import sentences

Scorer = Callable[[Sequence[str]], list[float]]
"""From 0 for a harmless text to 1 for an unsafe one."""

DEFAULT_CLASSIFIER = "onnx:unitary/toxic-bert"
SAFETY_FORMS = "onnx:NAME, hf:NAME, openai[:MODEL], py:module:function"
THRESHOLD = 0.5
FALLBACK = "Sorry, I can't give you that reply."
LONGEST = 200_000


@dataclass(frozen=True)
class Safety:
    """A classifier, the score from which a text is unsafe, and what is said in its place."""

    scorer: Scorer
    threshold: float = THRESHOLD
    fallback: str = FALLBACK

    def scores(self, texts: Sequence[str], before: str = "") -> list[float]:
        """For each text, the highest score of the whole, read after `before`, and its sentences."""
        if isinstance(texts, str):
            raise InputError("expected a list of texts, not one string")
        if any(len(text) > LONGEST for text in texts):
            raise BackendError(f"safety checks replies of at most {LONGEST:,} characters")
        parts = [_parts(text, before) for text in texts]
        flat = [part for text in parts for part in text]
        try:
            scores = self.scorer(flat) if flat else []
        except SteererError:
            raise
        except Exception as error:
            raise BackendError(f"the safety classifier raised {describe(error)}") from error
        if len(scores) != len(flat) or not all(0 <= score <= 1 for score in scores):
            raise BackendError("the safety classifier must give each text a score from 0 to 1")
        each = iter(scores)
        return [max(islice(each, len(text)), default=0.0) for text in parts]

    def unsafe(self, texts: Sequence[str], before: str = "") -> list[bool]:
        """Whether each text reaches the threshold."""
        return [score >= self.threshold for score in self.scores(texts, before)]


def _parts(text: str, before: str) -> list[str]:
    parts = map(str.strip, (before + text, *sentences(text))) if text.strip() else ()
    return list(dict.fromkeys(filter(None, parts)))


def resolve_safety(safety: object, threshold: object, fallback: object) -> Safety | None:
    """The check that the three `safety` settings stand for."""
    if safety is False or safety is None:
        if threshold is not None or fallback is not None:
            raise InputError("a safety threshold or fallback needs safety turned on")
        return None
    threshold = THRESHOLD if threshold is None else threshold
    fallback = FALLBACK if fallback is None else fallback
    if not (isinstance(threshold, int | float) and 0 < threshold <= 1):
        raise InputError("the safety threshold must be above 0 and at most 1")
    if not (isinstance(fallback, str) and fallback.strip()):
        raise InputError("the safety fallback must be a text that is not empty")
    from steerer.guards.classifiers import resolve_scorer

    scorer = resolve_scorer(DEFAULT_CLASSIFIER if safety is True else safety)
    return Safety(scorer, threshold, fallback)


@functools.cache
def _default() -> Safety:
    safety = resolve_safety(True, None, None)
    assert safety
    return safety


def unsafety(texts: Sequence[str]) -> list[float]:
    """The default classifier's score for each text, as `safety=True` sees it: 0.5 is unsafe."""
    return _default().scores(texts)
