"""What a wire format must tell the proxy: where a request's prompt goes, and a reply's text is."""

from abc import ABC, abstractmethod
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from steerer.types.messages import TEXT_PARTS, Message, Prompt, with_prompt
from steerer.types.reply import Skip
from steerer.types.request import Request
from steerer.wire.citations import Citation
from steerer.wire.codec import Json, dump, read_body
from steerer.wire.errors import Refusal


@dataclass(slots=True)
class Slot:
    """A place in a reply that holds text."""

    choice: int
    holder: Json
    key: str
    divisible: bool = False
    """Whether the start of its text could go ahead, as a delta of its own."""
    scored: Json | None = None
    """The object whose `logprobs` spell the text out, if that is not the holder."""
    place: Hashable = None
    """Names the text that this is a piece of, within its choice, for citations."""

    @property
    def text(self) -> str:
        """The text."""
        text: str = self.holder[self.key]
        return text

    def rewrite(self, text: str) -> None:
        """Put other text here, and drop what would give the old text away."""
        self.holder[self.key] = text
        scored = self.scored or self.holder
        if scored.get("logprobs"):
            scored["logprobs"] = [] if isinstance(scored["logprobs"], list) else None


@dataclass(slots=True)
class Reading:
    """What the turn needs to know of one event, or of a whole reply."""

    slots: list[Slot] = field(default_factory=list)
    closes: list[int] = field(default_factory=list)
    """The choices whose block of text ends here."""
    finishes: dict[int, str | None] = field(default_factory=dict)
    """The choices that this speaks of, each with its reason, in OpenAI's words, if it ends."""
    tool_calls: list[tuple[int, Json]] = field(default_factory=list)
    """Each with its choice."""
    citations: list[tuple[int, Citation]] = field(default_factory=list)
    """Each with its choice."""
    usage: Json | None = None
    busy: bool = False
    """Whether it shows that the model is thinking, or keeps the connection alive."""
    last: bool = False

    def add(self, slot: Slot) -> None:
        """Note a slot, if it holds a string."""
        if isinstance(slot.holder.get(slot.key), str):
            self.slots.append(slot)


class History(NamedTuple):
    """The earlier turns of a request, which only the upstream has."""

    follows: str | None
    """The id of the reply before, or of the conversation."""
    is_conversation: bool
    new_turn: bool
    """False if the request brings a tool's result."""


class WireReply(ABC):
    """Reads one reply, and writes the events that upstream did not send."""

    named_events: ClassVar[bool] = True
    usage_keys: ClassVar[tuple[str, str]] = ("input_tokens", "output_tokens")
    id: str | None = None
    """By which a later request may go on from this reply."""
    answer_tools: Container[str] = ()
    """The tools that only carry a typed answer. Their arguments are read as the reply's text."""

    @abstractmethod
    def read_whole(self, data: Json) -> Reading:
        """Read a reply that is not streamed."""

    @abstractmethod
    def read_event(self, data: Json) -> Reading:
        """Read the next event of a stream."""

    def patch_whole(self, data: Json) -> bool:
        """Make a whole reply fit for the client, and say whether that changed it."""
        return False

    def patch_event(self, data: Json) -> bool:
        """Note that an event goes out now, fit it to those before, and say if it changed."""
        return False

    def omits(self, data: Json) -> bool:
        """Whether to leave out an event that follows the fallback, since it would be empty."""
        return False

    @abstractmethod
    def say(self, like: Json, choice: int, text: str) -> Json:
        """An event that adds `text`, to go out just before the delta `like`."""

    @abstractmethod
    def mark_filtered(self, data: Json, choices: Container[int]) -> None:
        """Make a whole reply, or one of a stream's last events, say that it was filtered."""

    @abstractmethod
    def error(self, refusal: Refusal) -> Json:
        """The event on which the official SDK raises."""


class WireRequest(ABC):
    """One request, seen as the conversation and options of a turn."""

    path: ClassVar[str]
    system_only: ClassVar[bool] = False
    """Whether the prompt may go in the system message alone."""
    prefill: ClassVar[bool] = False
    """Whether its servers may continue a reply that was begun for them."""

    def __init__(self, raw: bytes) -> None:
        self.raw, self.body = raw, read_body(raw)
        self.stream = self.body.get("stream") is True
        conversation = self._conversation()
        readable = isinstance(conversation, list) and all(map(_is_message, conversation))
        self.conversation: Sequence[Message] = conversation if readable else []
        # A shape that we do not know goes up as it is: the upstream may know it, or will say so.
        self.skipped = self._reason_to_skip() if readable else Skip.UNKNOWN_SHAPE

    @property
    def options(self) -> Mapping[str, Any]:
        """The request's options, with those that the turn reads in Chat Completions' words."""
        return self.body

    @property
    def repeatable(self) -> bool:
        """False if the upstream keeps what a call said, so that no guard may make it again."""
        return True

    @property
    def history(self) -> History | None:
        """What the request goes on from, if the upstream can keep conversations itself."""
        return None

    def encode(self, request: Request) -> bytes:
        """The body for a call of the turn: the client's own bytes, if the turn changed nothing."""
        steered = request.prompt or request.conversation != self.conversation
        body = self.body | self._changes(request) if steered else self.body
        body = self._replayable(body) if self.conversation else body
        return self.raw if body is self.body else dump(body)

    def added_options(self, request: Request) -> Json:
        """The options that the turn set itself."""
        return {k: v for k, v in request.options.items() if v is not self.body.get(k)}

    @abstractmethod
    def reply(self) -> WireReply:
        """A reader and writer for one reply to this request."""

    @abstractmethod
    def _conversation(self) -> Any:
        """The messages in OpenAI's shape, not yet checked."""

    @abstractmethod
    def _changes(self, request: Request) -> Json:
        """The fields of the body that hold the request's conversation and prompt."""

    def _replayable(self, body: Json) -> Json:
        """The body without what an earlier turn's steering has made invalid."""
        return body

    def _reason_to_skip(self) -> str | None:
        return None


def system_message(content: object) -> list[Message]:
    """System text that a format keeps in a field of its own, as messages: one or none."""
    return [{"role": "system", "content": content}] if content else []


def with_system(content: object, prompt: Prompt) -> Any:
    """Such a field, with the prompt's system part after the caller's text."""
    return with_prompt(system_message(content), Prompt(prompt.system))[0]["content"]


def _is_message(message: object) -> bool:
    if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return all(
            isinstance(part, dict)
            and (part.get("type") not in TEXT_PARTS or isinstance(part.get("text"), str))
            for part in content
        )
    return content is None or isinstance(content, str)
