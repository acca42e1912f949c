"""What a backend is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from steerer.types.conditions import Condition
from steerer.types.messages import Message, Prompt, as_text, split_system, with_prompt


@dataclass(frozen=True, slots=True)
class Field:
    """The one text of a JSON reply that is steered, judged, checked and tagged."""

    path: str
    tools: frozenset[str] = frozenset()
    """The tools whose arguments are such a reply."""
    longest: int | None = None
    """The most characters that its schema allows."""


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a backend. Most backends read `messages` or `text`, and `options`."""

    conversation: Sequence[Message] = field(repr=False)
    """The caller's messages, without the prompt."""
    condition: Condition = field(default_factory=Condition)
    prompt: Prompt = field(default_factory=Prompt)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    conversation_id: str | None = None
    attempt: int = 0
    """Tells the calls of one turn apart."""
    json_field: Field | None = None

    @property
    def messages(self) -> list[Message]:
        """The conversation with the prompt in its places."""
        return with_prompt(self.conversation, self.prompt)

    @property
    def text(self) -> str:
        """The same as one string, for a bot that takes no roles."""
        return as_text(*split_system(self.messages))
