"""Serves a generator as a policy. Requests that come together share the model's passes."""

import asyncio
import zlib
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from steerer.models.cache import shared
from steerer.policies.generator.file import Header, read
from steerer.policies.generator.model import Generator, cue
from steerer.policies.instruction import InstructionPolicy
from steerer.types.conditions import Condition
from steerer.types.errors import foreign_errors
from steerer.types.messages import Message, Prompt, newest_text
from steerer.utils.batching import MicroBatcher
from steerer.utils.bridge import in_background
from steerer.utils.files import PathLike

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


class Writer:
    """A generator that writes for several callers at once, off the event loop."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._batcher = MicroBatcher[_Order, Prompt](
            lambda orders: asyncio.to_thread(self._write, orders), BATCH
        )

    @classmethod
    def of(cls, path: PathLike) -> Writer:
        """The writer for a file. Steerers that name the same one share it."""
        return shared("generator", str(path), lambda: cls(Generator(*read(path, Header)).freeze()))

    async def write(self, parts: Sequence[Part], message: str, seed: int) -> Prompt:
        """The prompts of all `parts`, joined."""
        with foreign_errors("the generator"):
            return await self._batcher.submit(_Order(parts, message, seed))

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

    adapts = True

    def __init__(self, writer: Writer, others: InstructionPolicy) -> None:
        self._writer, self._others = writer, others
        self.reads_situation = others.reads_situation

    def submit(
        self, condition: Condition, messages: Sequence[Message], attempt: int
    ) -> Future[Prompt]:
        """Sample by a hash of the message and the attempt, so that runs repeat."""
        parts: list[Part] = []
        for kind, name in condition.parts.items():
            part, trained = condition.only(kind), self._writer.generator.header.serves(kind, name)
            parts.append(part if trained else self._others.prompt(part, messages, attempt))
        text = newest_text(messages)
        seed = zlib.crc32(text.encode(errors="replace")) + attempt
        return in_background(self._writer.write(parts, text, seed))

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """Wait for the prompt."""
        return self.submit(condition, messages, attempt).result()

    def system_prompt(self, condition: Condition) -> str:
        """An instruction: what is generated may hold the user's words, so it never goes there."""
        return self._others.system_prompt(condition)
