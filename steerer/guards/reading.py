"""How a guard has a classifier read a text."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from steerer.judges.classifier import Classifier, TrainedJudge
from steerer.utils.text import sentences

PASSAGE = 160
RESPONSE = "\N{PILCROW SIGN} "
"""Before a text, asks the bundled model what news a bot brings, not what a user suffers."""

_MARKS = re.compile(r"<\|\w{1,40}\|>|\N{PILCROW SIGN}")  # <|im_end|> would be read as "I'm end"


@functools.cache
def distress_model() -> Classifier:
    """The bundled model, which tact and rewording share."""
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
