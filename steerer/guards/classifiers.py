"""The classifiers that `safety=` can name, each as a function from texts to scores."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from steerer.errors import BackendError, InputError, needs_extra
from steerer.forking import fork_safe
from steerer.guards.reading import ask, window_scores
from steerer.guards.safety import SAFETY_FORMS, Scorer
from steerer.model_files import converted
from steerer.resolve import import_object

if TYPE_CHECKING:
    from steerer.judges import Classifier

logger = logging.getLogger(__name__)

_HARMLESS = re.compile(r"(non|not|no[\W_]).*|neutral|normal|ok|safe|clean|benign|label_0", re.I)
_MODERATED_AT_ONCE = 32
_MODERATION_SECONDS = 30

_loaded: WeakValueDictionary[Path, Classifier] = WeakValueDictionary()


def resolve_scorer(classifier: object) -> Scorer:
    """The scorer that a spec or a function stands for."""
    if callable(classifier):
        return partial(_by_function, classifier)
    scheme, _, target = classifier.partition(":") if isinstance(classifier, str) else ("", "", "")
    if scheme == "openai":
        return _moderation(target)
    if scheme == "py":
        return resolve_scorer(import_object(target))
    name, _, labels = target.partition("#")
    if scheme not in ("onnx", "hf") or not name:
        raise InputError(f"safety is True, a function from a text to a score, or: {SAFETY_FORMS}")
    from steerer.judges.resolve import resolve_judge

    model: Any = _converted(name) if scheme == "onnx" else resolve_judge(f"hf:{name}")
    return partial(_by_model, model, _unsafe_labels(model, labels, f"{scheme}:{name}"))


def _by_function(function: Callable[[str], Any], texts: Sequence[str]) -> list[float]:
    return [float(ask("safety", function, text)) for text in texts]


def _by_model(model: Classifier, labels: list[str], texts: Sequence[str]) -> list[float]:
    combined: Any = max if model.multi_label else sum
    return [
        min(1.0, max(combined(scores[label] for label in labels) for scores in windows))
        for windows in window_scores(model, texts)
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


def _converted(name: str) -> Classifier:
    """The model in int8. It is converted on first use, and again when its source changes."""
    from steerer.judges import TrainedJudge

    def make(folder: Path) -> None:
        with needs_extra("local", f"The safety classifier {name}"):
            from steerer.guards.convert import convert
        logger.warning("Converting %s to int8. This happens once.", name)
        convert(name, folder)

    folder = converted(name, "classifier1", make)
    model = _loaded[folder] = _loaded.get(folder) or TrainedJudge(folder)
    return model


def _moderation(model: str) -> Scorer:
    import openai

    try:
        client = fork_safe(openai.OpenAI(timeout=_MODERATION_SECONDS))
    except openai.OpenAIError:
        raise InputError("OpenAI's moderation needs OPENAI_API_KEY") from None

    def scores(texts: Sequence[str]) -> list[float]:
        found: list[float] = []
        for at in range(0, len(texts), _MODERATED_AT_ONCE):
            batch = list(texts[at : at + _MODERATED_AT_ONCE])
            try:
                results = client.moderations.create(input=batch, model=model or openai.omit).results
            except openai.APIStatusError as error:
                raise BackendError(f"OpenAI's moderation answered {error.status_code}") from None
            for result in results:
                categories = result.category_scores.model_dump(exclude_none=True)
                found.append(max(categories.values()))
        return found

    return scores
