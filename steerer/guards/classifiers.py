"""The classifiers that `safety=` can name, each as a function from texts to scores."""

import functools
import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from steerer.guards.safety import Safety, Scorer
from steerer.judges.classifier import Classifier, TrainedJudge
from steerer.judges.reader_networks import passages, reader_model
from steerer.models.cache import converted, shared
from steerer.types.errors import InputError, needs_extra
from steerer.utils.bridge import wait

logger = logging.getLogger(__name__)

_HARMLESS = re.compile(r"(non|not|no[\W_]).*|neutral|normal|ok|safe|clean|benign|label_0", re.I)

DEFAULT_CLASSIFIER = "unitary/toxic-bert"
_DOUBTFUL, _LONGEST_CLEARED = 0.2, 5000
SURELY_KIND, MAYBE_KIND = 0.7, 0.1
"""From what score the reader clears a text. The second is for a reply to a user in distress."""


def function_scorer(function: Callable[[str], Any]) -> Scorer:
    """The user's own function, from one text to its score."""
    return lambda texts: [float(wait(function(text))) for text in texts]


def model_scorer(model: Classifier, labels: str, spec: str) -> Scorer:
    """A model's probability for `labels`, which commas part, or else for all that sound unsafe."""
    return partial(_by_model, model, _unsafe_labels(model, labels, spec))


@functools.cache
def default_scorer(kind: float = SURELY_KIND) -> Scorer:
    """What `safety=True` stands for."""
    toxicity = model_scorer(int8_classifier(DEFAULT_CLASSIFIER), "", DEFAULT_CLASSIFIER)
    return lambda texts: list(map(partial(_in_context, kind), texts, toxicity(texts), strict=True))


def _in_context(kind: float, text: str, toxicity: float) -> float:
    """The classifier goes by words, which comfort shares with abuse. The reader may clear it."""
    if toxicity < _DOUBTFUL:
        return toxicity
    read = (scores for passage in passages(text) for scores in reader_model().read(passage))
    if len(text) > _LONGEST_CLEARED or any(scores["kind"] < kind for scores in read):
        return toxicity
    return _DOUBTFUL * (1 + toxicity)


def unsafety(texts: Sequence[str]) -> list[float]:
    """The default classifier's score for each text, as `safety=True` sees it: 0.5 is unsafe."""
    return Safety(default_scorer(), threshold=0.5, fallback=lambda _: "").scores(texts)


def _by_model(model: Classifier, labels: list[str], texts: Sequence[str]) -> list[float]:
    combined: Any = max if model.multi_label else sum
    return [
        min(1.0, max(combined(scores[label] for label in labels) for scores in windows))
        for windows in model.window_scores(texts)
    ]


def _unsafe_labels(model: Classifier, named: str, spec: str) -> list[str]:
    known = model.labels
    labels = named.split(",") if named else [n for n in known if not _HARMLESS.fullmatch(n)]
    if len(known) == 1 and not named:
        return known
    if not (labels and set(labels) <= set(known)) or (labels == known and not model.multi_label):
        raise InputError(
            f"name the labels that mean unsafe, as {spec}#LABEL,LABEL; it has: {', '.join(known)}"
        )
    return labels


def int8_classifier(name: str) -> Classifier:
    """The model in int8. It is converted on first use, and again when its source changes."""

    def make(folder: Path) -> None:
        with needs_extra("local", f"The safety classifier {name}"):
            from steerer.judges.convert import convert_classifier
        logger.warning("Converting %s to int8. This happens once.", name)
        convert_classifier(name, folder)

    folder = converted(name, "classifier1", make)
    return shared("classifier", str(folder), lambda: TrainedJudge(folder))
