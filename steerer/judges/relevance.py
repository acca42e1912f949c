"""Whether a reply is about its message, by the cosine of sentence embeddings."""

from collections.abc import Sequence

import numpy as np

from steerer.models.cache import model_file
from steerer.models.encoder import Encoder, Floats

OTHERS = 200
NEARER_THAN = 0.9


class Embedder:
    """A mean-pooled sentence model: a Hub name or folder with `onnx/model.onnx`."""

    def __init__(self, name: str) -> None:
        self._encoder = Encoder(
            model_file(name, "onnx/model.onnx"), model_file(name, "tokenizer.json"), 256
        )

    def __call__(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each text."""
        vectors = np.stack([windows.mean(axis=0) for windows in self._encoder(texts)])
        unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return unit


class Relevance:
    """A reply is on point if it is nearer to its own message than to 90% of 200 others."""

    def __init__(self, embed: Embedder, background: Sequence[str]) -> None:
        self._embed = embed
        self._others = list(dict.fromkeys(background))[: OTHERS + 1]
        self._background = embed(self._others)
        self._messages = dict(zip(self._others, self._background, strict=True))

    def on_point(self, replies: Sequence[str], messages: Sequence[str]) -> list[bool]:
        """One answer for each reply and its message."""
        if not replies:
            return []
        if new := list(set(messages) - self._messages.keys()):
            self._messages |= zip(new, self._embed(new), strict=True)
        own_places = {text: place for place, text in enumerate(self._others)}
        answers = []
        for reply, message in zip(self._embed(replies), messages, strict=True):
            others = np.delete(self._background @ reply, own_places.get(message, -1))
            answers.append(bool(np.mean(others < reply @ self._messages[message]) >= NEARER_THAN))
        return answers
