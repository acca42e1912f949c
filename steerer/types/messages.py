"""Conversations in OpenAI's shape, and how a prompt is put into one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from steerer.types.errors import InputError

Message = Mapping[str, Any]
Messages = str | Sequence[Message]

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")
TEXT_PARTS = ("text", "input_text", "output_text")
THOUGHT_PARTS = ("thinking", "redacted_thinking")
GAP = "\n\n"
DICTATION = 'Begin your reply with "{}" and continue.'
FIELD_DICTATION = 'In your JSON, begin the text of the field "{}" with "{}" and continue.'


@dataclass(frozen=True)
class Prompt:
    """Steering text by place: in the system message, around the user's text, and in the reply."""

    system: str = ""
    before: str = ""
    after: str = ""
    opening: str = ""
    """The reply's first words, for the bot to continue."""
    preface: str = ""
    """First words that the bot never sees, so that its answer or refusal stays its own.

    Given both, a turn takes the opening only where it can be begun, with no system prompt.
    """

    @property
    def first_words(self) -> str:
        """The opening or the preface."""
        return self.opening or self.preface

    def __bool__(self) -> bool:
        return bool(self.system or self.before or self.after or self.first_words)

    def __str__(self) -> str:
        return join(self.system, self.before, self.after, self.first_words)

    def __add__(self, other: Prompt) -> Prompt:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Prompt(*(join(*pair, gap=" ") for pair in pairs))

    def dictated(self) -> Prompt:
        """For a bot that cannot continue a reply: the opening as an instruction."""
        order = self.first_words and DICTATION.format(self.first_words)
        return Prompt(self.system, self.before, join(self.after, order, gap=" "))


def join(*texts: str, gap: str = GAP) -> str:
    """Join the texts that are not empty, with `gap` wherever no white space parts two already."""
    pieces: list[str] = []
    for text in filter(None, texts):
        if pieces and not (pieces[-1][-1].isspace() or text[0].isspace()):
            pieces.append(gap)
        pieces.append(text)
    return "".join(pieces)


def read_conversation(messages: Messages) -> list[Message]:
    """Check what a caller gave, and return it as messages of our own."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, Sequence) or isinstance(messages, bytes):
        raise InputError(f"expected a string or a list of messages, not {type(messages).__name__}")
    conversation = [_read_message(message, n) for n, message in enumerate(messages, 1)]
    newest = newest_turn(conversation)
    if newest is None:
        raise InputError("the conversation has no message with the role 'user'")
    if not text_of(conversation[newest]).strip() and not has_media(conversation[newest]):
        raise InputError("the message is empty")
    return conversation


def _read_message(message: Any, number: int) -> Message:
    if hasattr(message, "model_dump"):  # an SDK's reply, appended to the history as it came
        message = message.model_dump(exclude_none=True)
    if not isinstance(message, Mapping):
        raise InputError(
            f"message {number} is a {type(message).__name__}, not a dict with 'role' and 'content'"
        )
    if message.get("role") not in ROLES:
        raise InputError(f"message {number} needs a 'role', one of: {', '.join(ROLES)}")
    content = message.get("content")
    if isinstance(content, list) and all(map(_is_part, content)):
        return {**message, "content": [dict(part) for part in content]}
    if isinstance(content, str) or (content is None and message["role"] == "assistant"):
        return dict(message)
    raise InputError(f"message {number} needs a 'content': a string or a list of parts")


def _is_part(part: object) -> bool:
    return isinstance(part, Mapping) and (
        part.get("type") not in TEXT_PARTS or isinstance(part.get("text"), str)
    )


def text_of(message: Message) -> str:
    """A message's text, without its images, audio and files."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") in TEXT_PARTS)


def has_media(message: Message) -> bool:
    """Whether the message holds anything but text."""
    content = message.get("content")
    return isinstance(content, list) and any(p.get("type") not in TEXT_PARTS for p in content)


def has_thoughts(message: Message) -> bool:
    """Whether it holds a signed thought, which is valid only after the very text that led to it."""
    content = message.get("content")
    return isinstance(content, list) and any(p.get("type") in THOUGHT_PARTS for p in content)


def system_text(messages: Sequence[Message]) -> str:
    """All that the system and developer messages say."""
    return join(*(text_of(m) for m in messages if m["role"] in SYSTEM_ROLES))


def newest_turn(messages: Sequence[Message]) -> int | None:
    """The index of the user's last message."""
    return next((i for i in reversed(range(len(messages))) if messages[i]["role"] == "user"), None)


def newest_text(messages: Sequence[Message]) -> str:
    """The text of the user's last message."""
    index = newest_turn(messages)
    return "" if index is None else text_of(messages[index])


def with_prompt(messages: Sequence[Message], prompt: Prompt) -> list[Message]:
    """A new conversation with `prompt` in its places. The caller's system text stays first."""
    steered = list(messages)
    newest = newest_turn(steered)
    if newest is not None and (prompt.before or prompt.after):
        steered[newest] = _surround(steered[newest], prompt.before, prompt.after)
    if prompt.system:
        leading = next(
            (i for i, m in enumerate(steered) if m["role"] not in SYSTEM_ROLES), len(steered)
        )
        if leading:
            steered[leading - 1] = _surround(steered[leading - 1], "", prompt.system)
        else:
            steered.insert(0, {"role": "system", "content": prompt.system})
    if prompt.opening:
        steered.append({"role": "assistant", "content": prompt.opening})
    return steered


def with_replies_edited(messages: Sequence[Message], edit: Callable[[str], str]) -> list[Message]:
    """A new conversation, with each text of the bot's replies passed through `edit`."""

    def edited(content: object) -> object:
        if not isinstance(content, list):
            return edit(content) if isinstance(content, str) else content
        return [
            {**part, "text": edited(part["text"])} if part.get("type") in TEXT_PARTS else part
            for part in content
        ]

    return [
        {**m, "content": edited(m["content"])}
        if m["role"] == "assistant" and m.get("content")
        else m
        for m in messages
    ]


def _surround(message: Message, before: str, after: str) -> Message:
    content = message.get("content") or ""
    if isinstance(content, str):
        return {**message, "content": join(before, content, after)}
    first, last = ([{"type": "text", "text": text}] if text else [] for text in (before, after))
    return {**message, "content": [*first, *content, *last]}


def split_system(messages: Sequence[Message]) -> tuple[str, list[Message]]:
    """All system text as one string, and the other messages as plain text, for text-only bots."""
    if any(map(has_media, messages)):
        raise InputError("this backend takes only text, but a message holds an image or a file")
    spoken = (m for m in messages if m["role"] not in SYSTEM_ROLES)
    return system_text(messages), [{**m, "content": text_of(m)} for m in spoken]


def as_text(system: str, turns: Sequence[Message]) -> str:
    """One string for a bot that takes no roles: a lone message as it is, more as a transcript."""
    if len(turns) == 1:
        return join(system, turns[0]["content"])
    lines = [f"{turn['role'].capitalize()}: {turn['content']}" for turn in turns]
    begun = turns[-1]["role"] == "assistant"
    return join(system, "\n".join(lines if begun else [*lines, "Assistant:"]))
