"""How a guard has a text read: by a classifier, or by the user's own function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from steerer.bridge import wait
from steerer.errors import BackendError, describe

if TYPE_CHECKING:
    from steerer.judges import Classifier


def window_scores(model: Classifier, texts: Sequence[str]) -> list[list[dict[str, float]]]:
    """Each text's probabilities, window by window: an average would hide the one that matters."""
    return [
        [
            dict(zip(model.labels, model.probabilities(row[None]).tolist(), strict=True))
            for row in windows
        ]
        for windows in model.logits(texts)
    ]


def ask(guard: str, function: Callable[[str], Any], text: str) -> Any:
    """What a plain or async function says of a text. Its error's words may quote the text."""
    try:
        answer = function(text)
        return wait(answer) if inspect.isawaitable(answer) else answer
    except Exception as error:
        raise BackendError(f"the {guard} function raised {describe(error)}") from error
