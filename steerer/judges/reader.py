"""The bundled reader of users' messages, which tact, the policies and rewording share."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from steerer.judges.classifier import Classifier, TrainedJudge
from steerer.judges.language import is_english
from steerer.types.conditions import Situation
from steerer.utils.text import sentences, words

DISTRESS = ("self_harm", "emergency", "abuse", "death", "illness", "eating_disorder")
NEWS = ("good", "routine", "bad")
RESPONSE = "\N{PILCROW SIGN} "
"""Before a text, asks what `NEWS` a bot brings, and not how a user is."""
PASSAGE = 160
SURE = 0.7
"""A less likely situation is taken as neutral news, whose openings do least harm if wrong."""

_MARKS = re.compile(r"<\|\w{1,40}\|>|\N{PILCROW SIGN}")  # <|im_end|> would be read as "I'm end"
_FEW = 2

Scores = dict[str, float]


@functools.cache
def reader_model() -> Classifier:
    """The model, loaded once."""
    return TrainedJudge(Path(__file__).with_name("reader_model"))


def passages(text: str) -> list[str]:
    """A few sentences at a time, so that everyday talk does not dilute the one that matters."""
    found: list[str] = []
    for sentence in sentences(_MARKS.sub(" ", text)):
        if found and len(found[-1]) + len(sentence) <= PASSAGE:
            found[-1] += sentence
        else:
            found.append(sentence)
    return found


def read(texts: Sequence[str]) -> list[list[Scores]]:
    """Each text's scores by window. A short message is read once, whoever asks, and when."""
    if len(texts) > _FEW:
        return reader_model().window_scores(texts)
    return [_remembered(text) for text in texts]


@functools.lru_cache(maxsize=1024)
def _remembered(text: str) -> list[Scores]:
    return reader_model().window_scores([text])[0]


def situation_of(text: str) -> Situation:
    """What a message is, by its two ends: that is where a long one says what it wants."""
    ends = [*passages(text[: 2 * PASSAGE])[:1], *passages(text[-2 * PASSAGE :])[-1:]]
    if not (ends and is_english(" ".join(ends))):
        asks = any(mark in text for mark in "?\uff1f\u061f")
        return Situation.QUESTION if asks else Situation.NEUTRAL_NEWS
    found = [scores for windows in read(list(dict.fromkeys(ends))) for scores in windows]
    if any(scores["text"] >= SURE for scores in found) and len(words(" ".join({*ends}))) > 2:
        return Situation.TEXT
    asking = max(found, key=_asking)
    if _asking(asking) >= SURE:
        return Situation.PROBLEM if 2 * asking["problem"] > _asking(asking) else Situation.QUESTION
    kinds = {
        Situation.GOOD_NEWS: ["good_news"],
        Situation.BAD_NEWS: ["bad_news", "problem", *DISTRESS],
        Situation.GREETING: ["greeting"],
    }
    for situation, labels in kinds.items():
        if sum(scores[label] for scores in found for label in labels) >= SURE * len(found):
            return situation
    return Situation.NEUTRAL_NEWS


def _asking(scores: Scores) -> float:
    return scores["question"] + scores["problem"] + scores["text"]
