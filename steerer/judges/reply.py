"""The bundled reply judge, which predicts a blind reader's marks."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from steerer.judges.classifier import JudgeFile
from steerer.models.encoder import Encoder, Floats, Windows
from steerer.types.conditions import EMOTIONS, Kind, emotion_named
from steerer.types.errors import InputError
from steerer.types.protocols import Marks, Verdict
from steerer.utils.files import read_versioned
from steerer.utils.text import without_thoughts

BUNDLED = Path(__file__).with_name("reply")
LABELS = (*EMOTIONS, "faintly", "strongly", "sound", "helps", "both")
"""The model's logits: each emotion's for "clearly", the steps from there, and the other marks."""
WINDOW = 128
_MESSAGE_TOKENS = 44
_READ = 2000  # characters, at each end of a text


def pair(windows: Windows, message: str, reply: str) -> list[list[int]]:
    """The model's inputs: the message's end with the reply's start and, if it is long, its end."""
    asked = windows.ids(message[-_READ:])[-_MESSAGE_TOKENS:]
    room = WINDOW - len(asked) - 3
    start = windows.ids(reply[:_READ])
    parts = [start[:room]]
    if len(start) > 1.25 * room:
        parts.append(windows.ids(reply[-_READ:])[-room:])
    return [[*windows.head, *asked, *windows.tail, *part, *windows.tail] for part in parts]


@functools.cache
def _model() -> tuple[Encoder, float]:
    file = read_versioned(BUNDLED / "judge.json", JudgeFile)
    return Encoder(BUNDLED / "model.onnx", BUNDLED / "tokenizer.json", WINDOW), file.record["bar"]


class ReplyJudge:
    """Reads an emotion, a message and its reply, in English. It needs no torch and no download."""

    name = "reply"
    english_only = True
    labels = EMOTIONS

    def __init__(self) -> None:
        _model()

    def marks(
        self, emotions: Sequence[str | None], messages: Sequence[str], replies: Sequence[str]
    ) -> list[Marks]:
        """The marks of each reply. With None for its emotion, no feeling is asked of it."""
        return [
            verdict.marks for verdict in self._read(emotions, messages, replies) if verdict.marks
        ]

    def feelings(self, messages: Sequence[str], replies: Sequence[str]) -> Floats:
        """For each reply and each of `EMOTIONS`, the probability that it shows clearly."""
        encoder = _model()[0]
        inputs = [pair(encoder.windows, *case) for case in zip(messages, replies, strict=True)]
        logits = np.stack([own[:, : len(EMOTIONS)].max(axis=0) for own in encoder.run(inputs)])
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))

    def knows(self, kind: Kind, label: str) -> bool:
        """It judges emotions alone."""
        return kind == "emotion"

    def score(
        self, label: str | None, replies: Sequence[str], messages: Sequence[str]
    ) -> list[Verdict]:
        """One verdict for each reply. Its score is the mark `usable`."""
        return self._read([label] * len(replies), messages, replies)

    def _read(
        self, emotions: Sequence[str | None], messages: Sequence[str], replies: Sequence[str]
    ) -> list[Verdict]:
        lists = emotions, messages, replies
        if any(isinstance(own, str) or len(own) != len(replies) for own in lists):
            raise InputError("expected three lists of one length: emotions, messages and replies")
        names = [None if emotion is None else emotion_named(emotion) for emotion in emotions]
        texts, (encoder, bar) = list(map(without_thoughts, replies)), _model()
        inputs = [pair(encoder.windows, *case) for case in zip(messages, texts, strict=True)]
        nothing = Verdict(0.0, False, "nothing", Marks(0.0, 0.0, 0.0, 0.0))
        return [
            _verdict(logits, name, bar) if text.strip() else nothing
            for logits, name, text in zip(encoder.run(inputs), names, texts, strict=True)
        ]


def _verdict(logits: Floats, emotion: str | None, bar: float) -> Verdict:
    """A feeling counts wherever it shows. Sense and help are read from the reply's start."""
    feelings = logits[:, : len(EMOTIONS)].max(axis=0)
    to_faintly, to_strongly, *others = logits[0, len(EMOTIONS) :]
    sound, helps, both = map(_probability, others)
    at_least = [1.0, 1.0, 1.0]
    if emotion:
        own = feelings[EMOTIONS.index(emotion)]
        at_least = [_probability(own + step) for step in (to_faintly, 0, -to_strongly)]
    joint = at_least[1] * both
    usable = joint * (1 - bar) / (joint * (1 - bar) + (1 - joint) * bar)  # the bar becomes 0.5
    expressed = max(at_least[1], usable) >= 0.5
    strongest = EMOTIONS[int(feelings.argmax())] if feelings.max() > 0 else "neutral"
    top = emotion and (emotion if expressed else strongest)
    return Verdict(usable, expressed, top, Marks(sum(at_least) / 3, sound, helps, usable))


def _probability(logit: float) -> float:
    return float(np.exp(-np.logaddexp(0, -logit)))
