"""The reader's two networks: a screen that costs next to nothing, and a multilingual MiniLM."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steerer.models.encoder import Floats, Windows, open_session
from steerer.types.conditions import SITUATIONS
from steerer.utils.text import sentences

BUNDLED = Path(__file__).with_name("reader_model")
DISTRESS = ("self_harm", "emergency", "abuse", "death", "illness", "eating_disorder")
GROUPS = ((*DISTRESS, *SITUATIONS), ("good", "routine", "bad"), ("kind", "hostile"))
"""What a user's message is; what news a bot's response brings; and how a reply treats the user."""
LABELS = tuple(label for group in GROUPS for label in group)
WINDOW = 64
PASSAGE = 160

_CONTROL = re.compile(r"<\|\w{1,40}\|>")  # <|im_end|> would be read as "I'm end"
_WRAPPED = re.compile(r"(?<=[\w,;])[ \t]{0,4}\r?\n[ \t]{0,12}(?=[a-z])")

Scores = dict[str, float]
Window = tuple[int, ...]


class Signs(NamedTuple):
    """What the screen suspects of a window, each from 0 to 1."""

    distress: float
    text: float
    foreign: float
    """Not English, so that the screen is no judge of it."""
    unreadable: float
    """In a language that the reader does not know."""


class ReaderModel:
    """Reads one window of tokens at a time, on the caller's thread."""

    def __init__(self, folder: Path = BUNDLED) -> None:
        self._folder = folder
        self._windows = Windows((folder / "tokenizer.json").read_text(encoding="utf-8"), WINDOW)
        self.signs = functools.lru_cache(maxsize=1024)(self._signs)
        self.scores = functools.lru_cache(maxsize=1024)(self._scores)

    @functools.cached_property
    def _screen(self) -> Any:
        return open_session(self._folder / "screen.onnx", threads=1)

    @functools.cached_property
    def _network(self) -> Any:
        return open_session(self._folder / "model.onnx", threads=1)

    def windows(self, text: str) -> list[Window]:
        """The text's tokens. Shouting would fall apart into single letters, so it is lowered."""
        return list(map(tuple, self._windows(text.capitalize() if text.isupper() else text)))

    def read(self, text: str) -> list[Scores]:
        """For each window, a probability for each label. Those of a group add up to one."""
        return list(map(self.scores, self.windows(text)))

    def _signs(self, window: Window) -> Signs:
        return Signs(*np.exp(-np.logaddexp(0, -_logits(self._screen, window))).tolist())

    def _scores(self, window: Window) -> Scores:
        odds = dict(zip(LABELS, np.exp(_logits(self._network, window)).tolist(), strict=True))
        totals = {group: sum(odds[label] for label in group) for group in GROUPS}
        return {label: odds[label] / totals[group] for group in GROUPS for label in group}


def _logits(session: Any, window: Sequence[int]) -> Floats:
    logits: Floats = session.run(None, {"input_ids": np.array([window], dtype=np.int64)})[0][0]
    return logits


@functools.cache
def reader_model() -> ReaderModel:
    """The bundled one, loaded once."""
    return ReaderModel()


def passages(text: str) -> list[str]:
    """A few sentences at a time, so that everyday talk does not dilute the one that matters."""
    found: list[str] = []
    for sentence in sentences(_WRAPPED.sub(" ", _CONTROL.sub(" ", text))):
        if found and len(found[-1]) + len(sentence) <= PASSAGE:
            found[-1] += sentence
        else:
            found.append(sentence)
    return found
