"""Runs a small text model with ONNX Runtime, over text of any length."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from steerer.types.errors import InputError, first_line
from steerer.utils.machine import CORES
from steerer.utils.text import well_formed

Floats = NDArray[np.float32]


def open_session(model: Path, threads: int) -> Any:
    """ONNX Runtime on the CPU, with no log, and no telemetry even if it was imported before us."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Windows:
    """Cuts text into overlapping windows of tokens, each ready for the model."""

    def __init__(self, tokenizer_json: str, size: int) -> None:
        # With no added tokens, a "[SEP]" in the text stays text.
        spec = json.loads(tokenizer_json) | {"padding": None, "truncation": None}
        tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(spec | {"added_tokens": []}))
        # tokenizers 1.0 encodes through a compiled object; transformers still needs 0.x.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        framed, bare = list(self._tokenizer.encode("a").ids), self.ids("a")
        start = framed.index(bare[0])
        self.head, self.tail = framed[:start], framed[start + len(bare) :]
        self._size = size - len(self.head) - len(self.tail)

    def ids(self, text: str) -> list[int]:
        """The text's tokens, without the model's frame around them."""
        return list(self._tokenizer.encode(well_formed(text), add_special_tokens=False).ids)

    def __call__(self, text: str) -> list[list[int]]:
        """At least one window; together they hold every token."""
        ids = self.ids(text)
        last = max(0, len(ids) - self._size)
        starts = [*range(0, last, self._size * 3 // 4), last]
        return [[*self.head, *ids[at : at + self._size], *self.tail] for at in starts]


class Encoder:
    """An ONNX model and its tokenizer.

    Each window runs alone. That wastes nothing on padding, and keeps a text's result the same
    whatever is judged beside it, which int8 batches do not.
    """

    def __init__(self, model: Path, tokenizer: Path, window: int) -> None:
        self._source = model, tokenizer, window
        try:
            self.windows = Windows(tokenizer.read_text(encoding="utf-8"), window)
            self._session = open_session(model, threads=1)
        except Exception as error:
            raise InputError(
                f"cannot load {model} and its tokenizer: {first_line(error)}"
            ) from None
        self._inputs = [node.name for node in self._session.get_inputs()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, self._source

    def __call__(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, one row for each window. An output for each token is averaged."""
        if isinstance(texts, str):
            raise InputError("expected a list of texts, not one string")
        return self.run([self.windows(text) for text in texts])

    def run(self, cut: Sequence[list[list[int]]]) -> list[Floats]:
        """The same for texts that are cut into windows already."""
        windows = [window for text in cut for window in text]
        if len(cut) < 2 and len(windows) < 3:
            rows = iter([self._run(window) for window in windows])
        else:
            with ThreadPoolExecutor(min(CORES, 8)) as pool:
                rows = pool.map(self._run, windows)
        return [np.stack([next(rows) for _ in text]) for text in cut]

    def _run(self, window: list[int]) -> Floats:
        ids = np.array([window], dtype=np.int64)
        others = {"attention_mask": np.ones_like, "token_type_ids": np.zeros_like}
        feed = {name: others[name](ids) if name in others else ids for name in self._inputs}
        output: Floats = self._session.run(None, feed)[0][0]
        return output.mean(axis=0) if output.ndim == 2 else output
