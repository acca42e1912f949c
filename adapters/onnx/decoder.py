"""Continuous batching: a job joins the running batch, and leaves it when it is over."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steerer.adapters.local.job import Job
from steerer.adapters.onnx.prefixes import Prefix, Prefixes
from steerer.adapters.onnx.sampling import Sampler
from steerer.models.encoder import open_session

MOST_CACHE_BYTES = 2 * 2**30
CHUNK = 128
"""About this many tokens of prompts are read between two tokens of the running replies."""

Cache = NDArray[np.float32]
"""Keys and values: layer halves by rows by heads by positions by a head's width."""


@dataclass(eq=False)
class _Row:
    job: Job
    sampler: Sampler
    read: int = 0
    """How many of its tokens are in the cache."""
    exact: int = 0
    """See `Prefix.exact`."""


class Decoder:
    """A converted model. Of its rows, only the last can still be reading its prompt."""

    def __init__(self, path: Path, threads: int) -> None:
        self._session = open_session(path, threads)
        pasts = [node for node in self._session.get_inputs() if node.name.startswith("past")]
        self._layers, (_, self._heads, _, self._width) = len(pasts), pasts[0].shape
        self._prefixes = Prefixes()
        self._rows: list[_Row] = []
        self._cache = self._empty(0, 0)

    @property
    def jobs(self) -> list[Job]:
        """Those that have a row."""
        return [row.job for row in self._rows]

    def admit(self, job: Job, sampler: Sampler, most_rows: int) -> bool:
        """Give a job a row, with as much of its prompt as is known. False if it must wait."""
        if len(self._rows) >= most_rows or self._reading or not self._make_room(job, most_rows):
            return False
        row = _Row(job, sampler)
        # One token alone is rounded in another way, so two are left to read.
        if known := self._prefixes.longest(job.ids[:-2], exact=job.seed is not None):
            row.read, row.exact = len(known.ids), known.exact
            self._cache[:, len(self._rows), :, : row.read] = known.cache
        self._rows.append(row)
        return True

    def read(self) -> int:
        """Read on in the newest prompt, if it is not finished, and say how many tokens it took."""
        if not (row := self._reading):
            return 0
        index, start, length = len(self._rows) - 1, row.read, len(row.job.ids)
        end = length if length - start <= CHUNK + 1 else start + CHUNK
        logits = self._run([row.job.ids[start:end]], [end - 1], self._cache[:, index : index + 1])
        row.read, row.exact = end, end if row.exact == start else row.exact
        if end == length:
            self._remember(index)
            row.job.add(row.sampler.pick(logits[0]))
        return end - start

    def write(self) -> None:
        """Add a token to each running reply."""
        self.release()
        if rows := self._rows[:-1] if self._reading else self._rows:
            ids, last = [row.job.tokens[-1:] for row in rows], [row.read for row in rows]
            logits = self._run(ids, last, self._cache[:, : len(rows)])
            for row, own in zip(rows, logits, strict=True):
                row.read += 1
                row.job.add(row.sampler.pick(own))
        self.release()

    def release(self) -> None:
        """Free the rows of jobs that are over."""
        for index in reversed(range(len(self._rows))):
            if self._rows[index].job.over:
                self._remember(index)
                last = len(self._rows) - 1
                filler = max(index, last - 1) if self._reading else last  # that row stays the last
                self._move(filler, index)
                self._move(last, filler)
                self._rows.pop()
        if not self._rows:
            self._cache = self._empty(0, 0)

    @property
    def _reading(self) -> _Row | None:
        return next((row for row in self._rows[-1:] if row.read < len(row.job.ids)), None)

    def _move(self, source: int, target: int) -> None:
        if source != target:
            row = self._rows[target] = self._rows[source]
            self._cache[:, target, :, : row.read] = self._cache[:, source, :, : row.read]

    def _remember(self, index: int) -> None:
        row = self._rows[index]
        ids = np.array((row.job.ids + row.job.tokens)[: row.read], np.int64)
        self._prefixes.add(Prefix(ids, self._cache[:, index, :, : row.read].copy(), row.exact))

    def _make_room(self, job: Job, most_rows: int) -> bool:
        """Memory is taken only as it is written, so rows that stay empty cost nothing."""
        _, rows, _, room, _ = self._cache.shape
        if len(job.ids) + job.max_tokens <= room and len(self._rows) < rows:
            return True
        room = max(len(own.ids) + own.max_tokens for own in (job, *self.jobs)) * 9 // 8
        row_bytes = self._layers * self._heads * room * self._width * 4
        rows = max(1, min(most_rows, MOST_CACHE_BYTES // row_bytes))
        if rows <= len(self._rows):
            return False
        old, self._cache = self._cache, self._empty(rows, room)
        for index, row in enumerate(self._rows):
            self._cache[:, index, :, : row.read] = old[:, index, :, : row.read]
        return True

    def _empty(self, rows: int, room: int) -> Cache:
        return np.zeros((self._layers, rows, self._heads, room, self._width), np.float32)

    def _run(self, ids: list[list[int]], last: list[int], cache: Cache) -> NDArray[np.float32]:
        binding = self._session.io_binding()
        inputs = {
            "ids": np.array(ids, np.int64),
            "last": np.array(last, np.int32),
            "total": np.array([max(last) + 1], np.int32),
        }
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        for slot, layer in enumerate(cache):
            memory = ("cpu", 0, np.float32, layer.shape, layer.ctypes.data)
            binding.bind_input(f"past{slot}", *memory)
            binding.bind_output(f"present{slot}", *memory)
        self._session.run_with_iobinding(binding)
        return np.array(binding.get_outputs()[0].numpy()[:, 0])
