"""One reply inside an engine, from its prompt's tokens to its text."""

import copy
import zlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from steerer.adapters.local.formats import TEMPLATE_OPTIONS
from steerer.types.errors import BackendError, InputError, first_line
from steerer.types.reply import Completion, Outcome, Usage
from steerer.types.request import Request
from steerer.utils.text import unfinished, well_formed

if TYPE_CHECKING:
    from steerer.adapters.local.backend import LocalBackend

DEFAULT_MAX_TOKENS = 256
_LENGTH_OPTIONS = ("max_tokens", "max_completion_tokens", "max_new_tokens")
_OUR_OPTIONS = (*_LENGTH_OPTIONS, *TEMPLATE_OPTIONS, "stop", "seed")

Listener = Callable[[str], object]


@dataclass(eq=False)
class Call:
    """A request on its way. Cancelling `answer` stops the model's work on it."""

    request: Request
    listener: Listener | None = None
    """Gets the text as it is made, in the model's thread."""
    answer: Future[Outcome] = field(default_factory=Future)
    jobs: list[Job] = field(default_factory=list)
    """One for each choice that was asked for."""

    def start(self, backend: LocalBackend) -> None:
        """Make the jobs. The choices of a beam search come from one."""
        choices, first = self.request.options.get("n", 1), Job(backend, self)
        if not isinstance(choices, int) or choices < 1:
            raise InputError("n must be a whole number, at least 1")
        if backend.beams(first.options) > 1:
            self.jobs = [first]
            return
        first.options.pop("n", None)
        self.jobs = [first, *map(first.twin, range(1, choices))]

    def finish(self) -> None:
        """Answer, if every choice is finished."""
        if all(job.finish_reason for job in self.jobs) and not self.answer.done():
            first, *others = (job.completion() for job in self.jobs)
            written = sum(len(own) for job in self.jobs for own in (job.tokens, *job.others))
            texts = (*first.alternatives, *(other.text for other in others))
            usage = Usage(len(self.jobs[0].ids), written)
            self._settle(replace(first, usage=usage, alternatives=texts))

    def fail(self, name: str, error: Exception) -> None:
        """Answer with what went wrong in the backend of this name."""
        if isinstance(error, InputError):
            self._settle(error)
        elif isinstance(error, ValueError | TypeError):
            self._settle(InputError(f"{name} refuses these options: {first_line(error)}"))
        else:
            self._settle(BackendError(f"{name} failed: {first_line(error)}"))

    def _settle(self, outcome: Outcome) -> None:
        with suppress(InvalidStateError):  # the caller has left
            self.answer.set_result(outcome)


class Job:
    """One reply inside an engine, which reads `ids` and calls `add` with each new token."""

    def __init__(self, backend: LocalBackend, call: Call) -> None:
        request, options = call.request, call.request.options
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
            room = free - min(wanted, DEFAULT_MAX_TOKENS, context // 2)
            self.ids = backend.format.fit(messages, options, room, free - 1) + self._opening
            self.max_tokens = min(wanted, context - len(self.ids))

        self.tokens: list[int] = []
        self.others: list[list[int]] = []
        self.finish_reason: str | None = None
        self.listener, self.call, self.choice = call.listener, call, 0
        self._backend = backend
        self._shown = 0
        self._decoded = ""
        self._last = slice(0, len(self._opening))
        """The tokens of the last piece of `_decoded`."""

    def twin(self, choice: int) -> Self:
        """Another choice for the same request, which nobody listens to."""
        twin = copy.copy(self)
        twin.tokens, twin.listener, twin.choice = [], None, choice
        return twin

    @property
    def entropy(self) -> int:
        """From the seed, and from the input, or every request would draw the same numbers."""
        return zlib.crc32(repr((self.seed, self.choice, self.ids)).encode())

    @property
    def over(self) -> bool:
        """Whether it is finished, has failed, or is no longer wanted."""
        return bool(self.finish_reason) or self.call.answer.done()

    def add(self, token: int) -> bool:
        """Take the next token, and say whether the job is over."""
        if self.over:
            return True
        self.tokens.append(token)
        stopped = token in self._backend.end_tokens
        if not stopped and (self.stops or self.listener):
            text, stopped = self._cut(self._so_far())
            # Hold back half a character, half a stop string, and white space that may be the last.
            self._show(text[: unfinished(text, self.stops)].rstrip("\ufffd").rstrip())
        if stopped or len(self.tokens) >= self.max_tokens:
            self.finish_reason = "stop" if stopped else "length"
        return self.over

    def completion(self) -> Completion:
        """The finished reply."""
        begun = len(self._decode(self._opening))
        texts = (self._decode(self._opening + own)[begun:] for own in (self.tokens, *self.others))
        text, *others = (self._cut(text)[0].rstrip() for text in texts)
        self._show(text)
        reason = self.finish_reason or "stop"
        return Completion(text, reason, alternatives=tuple(others), raw=self.tokens)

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
