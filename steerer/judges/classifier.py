"""Judges that give each of their labels a probability: the bundled one, and those users train."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from steerer.models.encoder import Encoder, Floats
from steerer.types.conditions import Kind, emotion_named
from steerer.types.errors import InputError
from steerer.types.protocols import Verdict
from steerer.utils.files import read_versioned

NEUTRAL = "neutral"
BUNDLED = Path(__file__).with_name("emotion")


class JudgeFile(BaseModel):
    """`judge.json`, which lies beside `model.onnx` and `tokenizer.json` in a judge's folder."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["steerer-judge"] = "steerer-judge"
    version: Literal[1] = 1
    labels: list[str] = Field(min_length=1)
    multi_label: bool
    window: int = Field(ge=8)
    record: dict[str, Any] = {}


def verdict(scores: Mapping[str, float], label: str) -> Verdict:
    """A reply expresses the label if that is its top one. A lone label must reach one half."""
    names = {name.casefold(): name for name in scores}
    name = names.get(label.casefold())
    if name is None:
        try:
            name = names[emotion_named(label)]
        except InputError, KeyError:
            known = ", ".join(scores)
            raise InputError(f"the judge has no label {label!r}; it has: {known}") from None
    top = max(scores, key=scores.__getitem__)
    expressed = top == name if len(scores) > 1 else scores[name] >= 0.5
    return Verdict(float(scores[name]), expressed, label if top == name else top)


class Classifier(ABC):
    """A judge built on a model's logits for each window of a text."""

    labels: list[str]
    multi_label: bool
    english_only = False
    needs_marks = True
    """It reads no message, so the reply judge says whether a reply is sound and helps."""

    @abstractmethod
    def logits(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, an array of windows by labels."""

    def scores(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """One `{label: probability}` for each text, however long."""
        rows = map(self.probabilities, self.logits(texts))
        return [dict(zip(self.labels, row.tolist(), strict=True)) for row in rows]

    def window_scores(self, texts: Sequence[str]) -> list[list[dict[str, float]]]:
        """The same window by window, since an average would hide the one that matters."""
        return [
            [
                dict(zip(self.labels, self.probabilities(row[None]).tolist(), strict=True))
                for row in windows
            ]
            for windows in self.logits(texts)
        ]

    def knows(self, kind: Kind, label: str) -> bool:
        """Whether it has the label."""
        return label.casefold() in map(str.casefold, self.labels)

    def score(self, label: str, replies: Sequence[str], messages: Sequence[str]) -> list[Verdict]:
        """One verdict for each reply."""
        return [verdict(scores, label) for scores in self.scores(replies)]

    def probabilities(self, logits: Floats) -> Floats:
        """One probability for each label, from the logits of a text's windows."""
        if not self.multi_label:
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            return np.asarray((odds / odds.sum(axis=1, keepdims=True)).mean(axis=0))
        # A label holds if it holds anywhere, but a text is neutral only if all of it is.
        pooled = logits.max(axis=0)
        if NEUTRAL in self.labels:
            pooled[self.labels.index(NEUTRAL)] = logits[:, self.labels.index(NEUTRAL)].min()
        return np.asarray(np.exp(-np.logaddexp(0, -pooled)))


class TrainedJudge(Classifier):
    """A folder that `steerer judge train` wrote. It needs no torch."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder)
        file = read_versioned(folder / "judge.json", JudgeFile)
        self.name = folder.resolve().name
        self.labels, self.multi_label = file.labels, file.multi_label
        self.encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", file.window)

    def logits(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, an array of windows by labels."""
        return self.encoder(texts)


class EmotionJudge(TrainedJudge):
    """A bundled judge: the 27 emotions of GoEmotions and neutral, for English text."""

    english_only = True

    def __init__(self) -> None:
        vars(self).update(vars(_bundled()))


@functools.cache
def _bundled() -> TrainedJudge:
    return TrainedJudge(BUNDLED)
