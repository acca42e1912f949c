"""`emotion="auto"`: the emotion that fits the user's own."""

import os
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType

from steerer.guards.tact import abridged
from steerer.judges.classifier import Classifier, EmotionJudge
from steerer.judges.language import is_english
from steerer.types.conditions import emotion_named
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


def fitting_emotion(text: str, table: Table, judge: Judge | None) -> str | None:
    """The table's answer to the feeling in `text`, by `judge` if it knows the table's feelings."""
    knows = isinstance(judge, Classifier) and any(_feeling(name) in table for name in judge.labels)
    reader = judge if knows and isinstance(judge, Classifier) else EmotionJudge()
    text = abridged(text)
    if not text.strip() or (reader.english_only and not is_english(text)):
        return None
    (scores,) = reader.scores([text])
    return table.get(_feeling(max(scores, key=scores.__getitem__)))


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
