"""Decodes many replies at once: a finished reply's row goes straight to the next that waits."""

import threading
import zlib
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steerer.adapters.local.backend import Job
from steerer.models.encoder import open_session

MOST_CACHE_BYTES = 2 * 2**30
Cache = NDArray[np.float32]
"""Keys and values: layer halves by rows by heads by positions by a head's width."""


@dataclass(frozen=True)
class Sampling:
    """Temperature, top-k and top-p, applied in transformers' order. A `top_k` of 1 is greedy."""

    temperature: float
    top_k: int
    top_p: float

    def pick(self, logits: NDArray[np.float32], rng: np.random.Generator) -> int:
        """An index into `logits`, which are sorted from the best down."""
        if self.top_k == 1:
            return 0
        mass = np.cumsum(np.exp((logits - logits[0]) / self.temperature))
        kept = mass[min(int(np.searchsorted(mass, self.top_p * mass[-1])), len(mass) - 1)]
        return int(np.searchsorted(mass, rng.random() * kept))


class Decoder:
    """A converted model. It remembers the last prompt, and reads only what differs in the next."""

    def __init__(self, path: Path, threads: int) -> None:
        self._session = open_session(path, threads)
        pasts = [node for node in self._session.get_inputs() if node.name.startswith("past")]
        self._layers, (_, self._heads, _, self._width) = len(pasts), pasts[0].shape
        self._known: list[int] = []
        self._known_cache = self._cache(1, 0)[:, 0]

    def run(
        self, jobs: list[Job], sampling: Sampling, rows: int, cancelled: threading.Event
    ) -> None:
        """Finish `jobs`, at most `rows` at a time."""
        room = max(len(job.ids) + job.max_tokens for job in jobs)
        row_bytes = self._layers * self._heads * room * self._width * 4
        rows = max(1, min(rows, len(jobs), MOST_CACHE_BYTES // row_bytes))
        cache = self._cache(rows, room)
        waiting = sorted(jobs, key=lambda job: job.ids, reverse=True)  # shared prefixes meet
        active: list[tuple[Job, np.random.Generator]] = []

        def advance(row: int, logits: Any, tokens: Any) -> None:
            job, rng = active[row]
            if job.add(int(tokens[sampling.pick(logits, rng)])):
                active[row] = active[-1]
                active.pop()
                if row < len(active):
                    used = _position(active[row][0])
                    cache[:, row, :, :used] = cache[:, len(active), :, :used]

        while (waiting or active) and not cancelled.is_set():
            if waiting and len(active) < rows:
                job, row = waiting.pop(), len(active)
                seed = None if job.seed is None else zlib.crc32(repr((job.seed, job.ids)).encode())
                active.append((job, np.random.default_rng(seed)))
                logits, tokens = self._read_prompt(job.ids, cache[:, row : row + 1], sampling.top_k)
                advance(row, logits[0], tokens[0])
                continue
            ids = [[job.tokens[-1]] for job, _ in active]
            last = [_position(job) for job, _ in active]
            logits, tokens = self._step(ids, last, cache[:, : len(active)], sampling.top_k)
            for row in reversed(range(len(active))):
                advance(row, logits[row], tokens[row])

    def _cache(self, rows: int, room: int) -> Cache:
        return np.zeros((self._layers, rows, self._heads, room, self._width), np.float32)

    def _read_prompt(self, ids: list[int], cache: Cache, k: int) -> tuple[Any, Any]:
        # Two tokens are always read: one alone takes a kernel that rounds in another way, and a
        # reply would then depend on the prompt before it.
        shared = sum(takewhile(bool, map(eq, self._known, ids[:-2], strict=False)))
        cache[:, 0, :, :shared] = self._known_cache[:, :, :shared]
        best = self._step([ids[shared:]], [len(ids) - 1], cache, k)
        self._known, self._known_cache = ids, cache[:, 0, :, : len(ids)].copy()
        return best

    def _step(self, ids: list[list[int]], last: list[int], cache: Cache, k: int) -> tuple[Any, Any]:
        binding = self._session.io_binding()
        inputs = {
            "ids": np.array(ids, np.int64),
            "last": np.array(last, np.int32),
            "total": np.array([max(last) + 1], np.int32),
            "k": np.array([k], np.int64),
        }
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        binding.bind_output("tokens")
        for slot, layer in enumerate(cache):
            memory = ("cpu", 0, np.float32, layer.shape, layer.ctypes.data)
            binding.bind_input(f"past{slot}", *memory)
            binding.bind_output(f"present{slot}", *memory)
        self._session.run_with_iobinding(binding)
        logits, tokens = binding.get_outputs()[:2]
        return logits.numpy()[:, 0].copy(), tokens.numpy()[:, 0].copy()


def _position(job: Job) -> int:
    """Where the job's newest token goes, which is also how much of its row is in use."""
    return len(job.ids) + len(job.tokens) - 1
