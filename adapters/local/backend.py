"""A backend around any engine that turns tokens into tokens."""

import asyncio
import queue
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.adapters.local.formats import TEMPLATE_OPTIONS, format_for
from steerer.types.errors import BackendError, InputError, first_line
from steerer.types.reply import Completion, Outcome, Piece, Usage, unwrap
from steerer.types.request import Request
from steerer.utils.text import unfinished, well_formed

DEFAULT_MAX_TOKENS = 256
_LENGTH_OPTIONS = ("max_tokens", "max_completion_tokens", "max_new_tokens")
_OUR_OPTIONS = (*_LENGTH_OPTIONS, *TEMPLATE_OPTIONS, "stop", "seed")

Listener = Callable[[str], object]


class Job:
    """One request inside an engine, which reads `ids` and calls `add` with each new token."""

    def __init__(self, backend: LocalBackend, request: Request) -> None:
        options = request.options
        wanted = next((options[k] for k in _LENGTH_OPTIONS if k in options), DEFAULT_MAX_TOKENS)
        if not isinstance(wanted, int) or wanted < 1:
            raise InputError("max_tokens must be a whole number, at least 1")
        stop = options.get("stop", ())
        self.stops: list[str] = list(filter(None, [stop] if isinstance(stop, str) else stop))
        self.seed: int | None = options.get("seed")
        self.options = {k: v for k, v in options.items() if k not in _OUR_OPTIONS}

        context, opening = backend.context, request.prompt.opening
        messages = request.messages[:-1] if opening else request.messages
        self._opening = backend.format.tokens(well_formed(opening)) if opening else []
        if backend.encoder_decoder:
            self.ids = backend.format.fit(messages, options, context, context)
            self.max_tokens = min(wanted, context - 1)
        else:
            free = context - len(self._opening)
            room = free - min(wanted, context // 2)
            self.ids = backend.format.fit(messages, options, room, free - 1) + self._opening
            self.max_tokens = min(wanted, context - len(self.ids))

        self.tokens: list[int] = []
        self.others: list[list[int]] = []
        self.finish_reason: str | None = None
        self.listener: Listener | None = None
        self._backend = backend
        self._shown = 0
        self._decoded = ""
        self._last = slice(0, len(self._opening))
        """The tokens of the last piece of `_decoded`."""

    def add(self, token: int) -> bool:
        """Take the next token, and say whether the reply is finished."""
        if self.finish_reason:
            return True
        self.tokens.append(token)
        if token in self._backend.end_tokens:
            self.finish_reason = "stop"
        elif self.stops or self.listener:
            text, stopped = self._cut(self._so_far())
            if stopped:
                self.finish_reason = "stop"
            # Hold back half a character, half a stop string, and white space that may be the last.
            self._show(text[: unfinished(text, self.stops)].rstrip("\ufffd").rstrip())
        if not self.finish_reason and len(self.tokens) >= self.max_tokens:
            self.finish_reason = "length"
        return bool(self.finish_reason)

    def completion(self) -> Completion:
        """The finished reply."""
        begun = len(self._decode(self._opening))
        texts = (self._decode(self._opening + own)[begun:] for own in (self.tokens, *self.others))
        text, *others = (self._cut(text)[0].rstrip() for text in texts)
        self._show(text)
        usage = Usage(len(self.ids), len(self.tokens) + sum(map(len, self.others)))
        return Completion(
            text, self.finish_reason or "stop", usage, alternatives=tuple(others), raw=self.tokens
        )

    def _so_far(self) -> str:
        """The reply's text. New tokens are decoded with the last piece, for their spacing."""
        tokens = self._opening + self.tokens
        known = self._decode(tokens[self._last])
        new = self._decode(tokens[self._last.start :])[len(known) :]
        text = self._decoded + new
        if new and not new.endswith("\ufffd"):
            self._decoded, self._last = text, slice(self._last.stop, len(tokens))
        return text

    def _decode(self, tokens: list[int]) -> str:
        text: str = self._backend.format.tokenizer.decode(
            [token for token in tokens if token not in self._backend.end_tokens],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
        return text

    def _cut(self, text: str) -> tuple[str, bool]:
        """The text before the first stop string, and whether there is one."""
        text = text if self._opening else text.lstrip()
        cuts = [at for at in map(text.find, self.stops) if at >= 0]
        return text[: min(cuts, default=None)], bool(cuts)

    def _show(self, text: str) -> None:
        if self.listener and len(text) > self._shown:
            self.listener(text[self._shown :])
            self._shown = len(text)


class LocalBackend(BaseBackend):
    """Streams, batches, stop strings and cancellation for a model in this process.

    One call uses the model at a time; the others wait their turn.
    """

    local = True

    def __init__(self, config: Any, generation_config: Any, tokenizer: Any) -> None:
        self.format = format_for(config, tokenizer)
        self.encoder_decoder = bool(config.is_encoder_decoder)
        self.prefill = not self.encoder_decoder
        self.context: int = getattr(
            config.get_text_config(), "max_position_embeddings", None
        ) or min(tokenizer.model_max_length, 4096)
        ends = generation_config.eos_token_id
        ends = [*ends] if isinstance(ends, list) else [ends]
        self.end_tokens: set[int] = {*ends, tokenizer.eos_token_id} - {None}
        self._lock = threading.Lock()

    @abstractmethod
    def generate(
        self, jobs: list[Job], options: Mapping[str, Any], cancelled: threading.Event
    ) -> None:
        """Finish jobs that share `options`, unless `cancelled` is set meanwhile."""

    def complete(self, request: Request) -> Completion:
        """Answer one request."""
        return unwrap(self.batch([request])[0])

    async def acomplete(self, request: Request) -> Completion:
        """Answer one request; cancelling it stops the model."""
        return unwrap((await self.abatch([request]))[0])

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        """Answer many requests, `batch_size` at a time."""
        return self._answer(requests, threading.Event())

    async def abatch(self, requests: Sequence[Request]) -> list[Outcome]:
        """The async twin of `batch`; cancelling it stops the model."""
        return await self.abatch_live(requests, ())

    async def abatch_live(
        self, requests: Sequence[Request], listeners: Sequence[Listener | None]
    ) -> list[Outcome]:
        """`abatch`, with each request's text given to its listener, in the model's thread."""
        cancelled = threading.Event()
        try:
            return await asyncio.to_thread(self._answer, requests, cancelled, listeners)
        finally:
            cancelled.set()

    def stream(self, request: Request) -> Generator[Piece]:
        """Yield text as tokens are made. Closing the generator stops the model."""
        pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        cancelled = threading.Event()
        with ThreadPoolExecutor(1, "steerer-model") as thread:
            try:
                answer = thread.submit(self._answer, [request], cancelled, [pieces.put])
                answer.add_done_callback(lambda _: pieces.put(None))
                yield from iter(pieces.get, None)
                yield unwrap(answer.result()[0])
            finally:
                cancelled.set()

    def _answer(
        self,
        requests: Sequence[Request],
        cancelled: threading.Event,
        listeners: Sequence[Listener | None] = (),
    ) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        groups: dict[str, dict[int, Job]] = {}
        while not self._lock.acquire(timeout=0.05):
            if cancelled.is_set():
                return [BackendError("the call was cancelled")] * len(requests)
        try:
            for index, request in enumerate(requests):
                try:
                    job = Job(self, request)
                except InputError as error:
                    outcomes[index] = error
                    continue
                job.listener = listeners[index] if listeners else None
                groups.setdefault(repr(sorted(job.options.items())), {})[index] = job
            for group in groups.values():
                jobs = list(group.values())
                try:
                    self.generate(jobs, jobs[0].options, cancelled)
                    outcomes |= {index: job.completion() for index, job in group.items()}
                except (ValueError, TypeError) as error:
                    refusal = InputError(f"{self.name} refuses these options: {first_line(error)}")
                    outcomes |= dict.fromkeys(group, refusal)
                except RuntimeError as error:
                    failure = BackendError(f"{self.name} failed: {first_line(error)}")
                    outcomes |= dict.fromkeys(group, failure)
        finally:
            self._lock.release()
        return [outcomes[index] for index in range(len(requests))]
