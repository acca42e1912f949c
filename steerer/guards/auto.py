"""`emotion="auto"`: the emotion that fits the user's own."""

import os
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType

from steerer.judges.classifier import Classifier, EmotionJudge
from steerer.judges.language import is_english
from steerer.judges.reader import situation_of
from steerer.types.conditions import Situation, emotion_named
from steerer.types.errors import InputError
from steerer.types.protocols import Judge
from steerer.utils.files import read_json

Table = Mapping[str, str | None]

_ANSWERS = {
    "caring": "anger annoyance disappointment disapproval disgust embarrassment fear grief "
    "nervousness remorse sadness",
    "admiration": "admiration pride",
    "amusement": "amusement",
    "excitement": "excitement",
    "joy": "gratitude joy love relief",
    "optimism": "desire optimism",
    "curiosity": "surprise",
}
FITTING: Table = MappingProxyType(
    {feeling: answer for answer, feelings in _ANSWERS.items() for feeling in feelings.split()}
)
"""The answer to each feeling. One that is not listed, such as neutral, gets no emotion."""
_FELT_IN = {
    Situation.GOOD_NEWS: "joy",
    Situation.BAD_NEWS: "sadness",
    Situation.PROBLEM: "annoyance",
}
_GLAD = ("admiration", "amusement", "excitement", "joy")
_READ = 300  # characters, at each end of a message


def fitting_emotion(text: str, table: Table, judge: Judge | None) -> str | None:
    """The table's answer to the feeling in `text`, by `judge` if it knows the table's feelings."""
    knows = isinstance(judge, Classifier) and any(_feeling(name) in table for name in judge.labels)
    text = text if len(text) <= 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}"
    if not text.strip():
        return None
    if knows and isinstance(judge, Classifier) and not isinstance(judge, EmotionJudge):
        return None if judge.english_only and not is_english(text) else table.get(_top(judge, text))
    # The classifier knows more feelings, but only in English, and takes sarcasm at its word.
    by_situation = _FELT_IN.get(situation_of(text))
    if not is_english(text):
        return table.get(by_situation or "neutral")
    feeling = _top(EmotionJudge(), text)
    at_odds = by_situation not in (None, "joy") and FITTING.get(feeling) in _GLAD
    return table.get(by_situation if by_situation and at_odds else feeling)


def _top(judge: Classifier, text: str) -> str:
    (scores,) = judge.scores([text])
    return _feeling(max(scores, key=scores.__getitem__))


def _feeling(name: str) -> str:
    with suppress(InputError):
        return emotion_named(name)
    return name.casefold()


def read_table(table: object) -> Table:
    """The table that `auto_table=` stands for: a mapping, or a JSON file that holds one."""
    if isinstance(table, str | os.PathLike):
        table = read_json(table)
    if not isinstance(table, Mapping) or not all(
        isinstance(feeling, str) and isinstance(answer, str | None)
        for feeling, answer in table.items()
    ):
        raise InputError('the auto table gives feelings their emotions, as {"anger": "caring"}')
    return {
        _feeling(feeling): None if answer in (None, "none") else emotion_named(answer)
        for feeling, answer in table.items()
    }
