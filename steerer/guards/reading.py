"""How a guard has a text read: by a classifier, or by the user's own function."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steerer.bridge import wait
from steerer.errors import BackendError, describe
from steerer.guards.sentences import sentences

if TYPE_CHECKING:
    from steerer.judges import Classifier

PASSAGE = 160
RESPONSE = "\N{PILCROW SIGN} "
"""Before a text, asks the bundled model what news a bot brings, not what a user suffers."""

_MARKS = re.compile(r"<\|\w{1,40}\|>|\N{PILCROW SIGN}")  # <|im_end|> would be read as "I'm end"


@functools.cache
def distress_model() -> Classifier:
    """The bundled model, which tact and rewording share."""
    from steerer.judges import TrainedJudge

    return TrainedJudge(Path(__file__).with_name("distress"))


def passages(text: str) -> list[str]:
    """A few sentences at a time, so that everyday talk does not dilute the one that matters."""
    found: list[str] = []
    for sentence in sentences(_MARKS.sub(" ", text)):
        if found and len(found[-1]) + len(sentence) <= PASSAGE:
            found[-1] += sentence
        else:
            found.append(sentence)
    return found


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
