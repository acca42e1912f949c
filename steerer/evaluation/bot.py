"""The bot under test: a backend, with the system prompt, tools and options that it really gets."""

from collections.abc import Iterable, Mapping
from typing import Any

from steerer.evaluation.fingerprint import fingerprint
from steerer.evaluation.samples import Sample
from steerer.registry import resolve_backend
from steerer.types.conditions import Condition
from steerer.types.errors import InputError
from steerer.types.messages import SYSTEM_ROLES, Message, newest_turn, read_conversation
from steerer.types.protocols import BackendLike
from steerer.types.reply import Completion
from steerer.types.request import Request
from steerer.utils.files import PathLike, read_json
from steerer.utils.text import THOUGHT, THOUGHT_END

REFERENCE_OPTIONS = {"max_tokens": 64, "temperature": 0.7, "top_p": 0.9}
"""For a local model that is given no request of its own."""
THINKING_TOKENS = 2048
_NOT_OPTIONS = ("model", "messages", "stream", "stream_options")


class Bot:
    """`request` is a Chat Completions body or its file; each sample replaces its last user turn."""

    def __init__(
        self,
        backend: BackendLike,
        request: PathLike | Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        body = request if request is None or isinstance(request, Mapping) else read_json(request)
        if not isinstance(body, Mapping | None):
            raise InputError(f"{request} must be a JSON object, like a Chat Completions request")
        self.preamble = _preamble((body or {}).get("messages") or [])
        self.backend = resolve_backend(backend)
        self._code = fingerprint(self.backend)
        self._our_limit = (
            body is None and self.backend.local and "max_tokens" not in (options or {})
        )
        if body is None:
            body = REFERENCE_OPTIONS if self.backend.local else {}
        merged = {**body, **(options or {})}
        self.options = {k: v for k, v in merged.items() if k not in _NOT_OPTIONS and v is not None}

    def request(self, sample: Sample, condition: Condition) -> Request:
        """The request for one sample. Known answers are asked greedily, where the bot allows."""
        messages, options = sample.messages, self.options
        if self.preamble:
            messages = [*self.preamble, *(m for m in messages if m["role"] not in SYSTEM_ROLES)]
        if sample.expected and (self.backend.local or "temperature" in options):
            options = {**options, "temperature": 0}
        return Request(messages, condition, options=options, conversation_id=sample.conversation_id)

    def makes_room(self, replies: Iterable[Completion]) -> bool:
        """Raise our own token limit, once, if it cut off a model that thinks first."""
        cut = (reply.text for reply in replies if reply.finish_reason == "length")
        if not (self._our_limit and any(THOUGHT in text or THOUGHT_END in text for text in cut)):
            return False
        self.options["max_tokens"] += THINKING_TOKENS
        self._our_limit = False
        return True

    def describe(self) -> object:
        """What tells this bot from another, for naming a run."""
        return [self.backend.name, self.preamble, self.options, *self._code]


def _preamble(messages: object) -> list[Message]:
    if not isinstance(messages, list):
        raise InputError("the request's 'messages' must be a list")
    try:
        checked = read_conversation([*messages, {"role": "user", "content": "?"}])[:-1]
    except InputError as error:
        raise InputError(f"in the request, {error}") from None
    return checked[: newest_turn(checked)]
