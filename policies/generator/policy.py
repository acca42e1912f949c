"""Serves a generator as a policy. Requests that come together share the model's passes."""

from __future__ import annotations

import os
import zlib
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from weakref import WeakValueDictionary

from steerer.conditions import Condition
from steerer.errors import BackendError, describe
from steerer.messages import Message, Prompt, newest_text
from steerer.policies.generator.file import Header, read
from steerer.policies.generator.model import Generator, cue
from steerer.policies.instruction import InstructionPolicy
from steerer.tables import PathLike

BATCH = 32
FLOOR = 0.1
"""Outside training, a token must be this likely beside the best: prompts vary, but do not stray."""

Part = Condition | Prompt
"""A part of a condition that needs its prompt written, or the prompt that it has already."""


@dataclass(frozen=True)
class _Order:
    parts: Sequence[Part]
    message: str
    seed: int
    answer: Future[Prompt]


class Writer:
    """One thread for the model. Whatever arrives while it works forms its next batch."""

    _loaded: WeakValueDictionary[object, Writer] = WeakValueDictionary()

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._orders: deque[_Order] = deque()
        self._thread = ThreadPoolExecutor(1, "steerer-generator")

    @classmethod
    def of(cls, path: PathLike) -> Writer:
        """The writer for a file. Steerers that name the same one share it."""
        key = os.path.realpath(path), os.stat(path).st_mtime_ns
        writer = cls._loaded[key] = cls._loaded.get(key) or cls(
            Generator(*read(path, Header)).freeze()
        )
        return writer

    def submit(self, parts: Sequence[Part], message: str, seed: int) -> Future[Prompt]:
        """Order the prompts of all `parts`, joined."""
        self._orders.append(order := _Order(parts, message, seed, Future()))
        self._thread.submit(self._serve)
        return order.answer

    def _serve(self) -> None:
        taken = [self._orders.popleft() for _ in range(min(BATCH, len(self._orders)))]
        orders = [order for order in taken if order.answer.set_running_or_notify_cancel()]
        try:
            prompts = self._write(orders)
        except Exception as error:
            for order in orders:
                order.answer.set_exception(BackendError(f"the generator raised {describe(error)}"))
        else:
            for order, prompt in zip(orders, prompts, strict=True):
                order.answer.set_result(prompt)

    def _write(self, orders: list[_Order]) -> list[Prompt]:
        generator = self.generator
        rows = [(o, part) for o in orders for part in o.parts if isinstance(part, Condition)]
        contexts = [generator.context(cue(part), order.message) for order, part in rows]
        written = iter(generator.write(contexts, [o.seed for o, _ in rows], FLOOR) if rows else ())

        def prompt(part: Part) -> Prompt:
            return part if isinstance(part, Prompt) else generator.prompt(part, next(written))

        return [sum(map(prompt, order.parts), Prompt()) for order in orders]


class GeneratorPolicy:
    """A fresh prompt for each message. `others` covers what the generator was not trained on."""

    def __init__(self, writer: Writer, others: InstructionPolicy) -> None:
        self._writer, self._others = writer, others

    def submit(
        self, condition: Condition, messages: Sequence[Message], attempt: int
    ) -> Future[Prompt]:
        """Sample by a hash of the message and the attempt, so that runs repeat."""
        parts: list[Part] = []
        for kind, name in condition.parts.items():
            part, served = Condition(**{kind: name}), self._writer.generator.header.serves
            parts += [part if served(kind, name) else self._others.prompt(part, messages, attempt)]
        text = newest_text(messages)
        return self._writer.submit(parts, text, zlib.crc32(text.encode(errors="replace")) + attempt)

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """Wait for the prompt."""
        return self.submit(condition, messages, attempt).result()

    def system_prompt(self, condition: Condition) -> str:
        """An instruction: what is generated may hold the user's words, so it never goes there."""
        return self._others.system_prompt(condition)
