"""The three things that can be swapped: a backend, a policy and a judge."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from steerer.conditions import Condition
from steerer.messages import Message, Prompt, as_text, split_system, with_prompt
from steerer.reply import Completion


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a backend. Most backends read `messages` or `text`, and `options`."""

    conversation: Sequence[Message] = field(repr=False)
    """The caller's messages, without the prompt."""
    condition: Condition = field(default_factory=Condition)
    prompt: Prompt = field(default_factory=Prompt)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    conversation_id: str | None = None

    @property
    def messages(self) -> list[Message]:
        """The conversation with the prompt in its places."""
        return with_prompt(self.conversation, self.prompt)

    @property
    def text(self) -> str:
        """The same as one string, for a bot that takes no roles."""
        return as_text(*split_system(self.messages))


@runtime_checkable
class Backend(Protocol):
    """A bot. `steerer.BaseBackend` lists what else one may offer, such as streams and batches."""

    def complete(self, request: Request) -> Completion | str | Awaitable[Completion | str]:
        """Answer one request. It may be `async`."""


@runtime_checkable
class Policy(Protocol):
    """Chooses the prompt.

    A policy may also have `system_prompt(condition) -> str`: a form that works from the system
    message alone, for servers that store the user's turns. One that is slow may have `submit`,
    which takes what `prompt` takes and returns a `concurrent.futures.Future` of its result.
    """

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """The prompt for the newest turn. Its `system` part must depend on the condition alone."""


@dataclass(frozen=True)
class Given:
    """A policy for a prompt that is chosen already."""

    chosen: Prompt

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """That prompt."""
        return self.chosen


@runtime_checkable
class Judge(Protocol):
    """Says how far replies express a label."""

    def score(
        self, label: str, replies: Sequence[str], messages: Sequence[str]
    ) -> Sequence[Verdict]:
        """One verdict for each reply; `messages` are what the replies answer."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's view of one reply."""

    score: float
    expressed: bool
    top: str | None = None
    """The label that fits best, for judges that choose among several."""
