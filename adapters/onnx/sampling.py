"""Picks the next token from a model's logits, as transformers does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steerer.adapters.local.job import Job

DEFAULTS = {
    "do_sample": False,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "repetition_penalty": 1.0,
}
"""The options that it knows."""


class Sampler:
    """One job's options, over the model's `defaults`, and its own random numbers."""

    def __init__(self, job: Job, defaults: Mapping[str, Any]) -> None:
        if unknown := job.options.keys() - DEFAULTS.keys():
            raise ValueError(f"{min(unknown)} works only with hf: in the place of onnx:")
        chosen = DEFAULTS | dict(defaults)
        if job.options.keys() & {"temperature", "top_k", "top_p"}:
            chosen["do_sample"] = True
        chosen |= job.options
        self._temperature, self._top_p = float(chosen["temperature"]), float(chosen["top_p"])
        self._top_k, self._penalty = int(chosen["top_k"]), float(chosen["repetition_penalty"])
        if not (self._temperature >= 0 and self._top_k >= 0 and 0 <= self._top_p <= 1):
            raise ValueError("temperature and top_k cannot be negative, and top_p is from 0 to 1")
        if not self._penalty > 0:
            raise ValueError("repetition_penalty must be above 0")
        self._greedy = not (chosen["do_sample"] and self._temperature)
        self._job, self._rng = job, np.random.default_rng(None if job.seed is None else job.entropy)

    def pick(self, logits: NDArray[np.float32]) -> int:
        """The next token. It changes `logits`."""
        if self._penalty != 1:
            seen = np.array(self._job.ids + self._job.tokens)
            logits[seen] *= np.where(logits[seen] < 0, self._penalty, 1 / self._penalty)
        if self._greedy:
            return int(logits.argmax())
        count = min(self._top_k or len(logits), len(logits))
        best = np.argpartition(logits, -count)[-count:]
        best = best[np.argsort(-logits[best])]
        mass = np.cumsum(np.exp((logits[best] - logits[best[0]]).astype(float) / self._temperature))
        kept = mass[min(int(np.searchsorted(mass, self._top_p * mass[-1])), count - 1)]
        return int(best[np.searchsorted(mass, self._rng.random() * kept)])
