"""The three things that can be swapped: a backend, a policy and a judge."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from steerer.types.conditions import Condition
from steerer.types.messages import Message, Prompt
from steerer.types.reply import Completion
from steerer.types.request import Request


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
    With `history(condition, messages)`, it gives the conversation as the bot is to see it.
    With `adapts` true, it is not asked where the reply is for a program or a third reader, and its
    system text may be moved. With `reads_situation` true, the situation is read even without tact,
    off the event loop, so that `situation_of` is quick.
    """

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """The prompt for the newest turn. Its `system` part must depend on the condition alone."""


@dataclass(frozen=True)
class FixedPolicy:
    """A policy for a prompt that is chosen already."""

    chosen: Prompt

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """That prompt."""
        return self.chosen


@runtime_checkable
class Judge(Protocol):
    """Says how far replies express a label."""

    def score(self, label: str, replies: Sequence[str], messages: Sequence[str]) -> Verdicts:
        """One verdict for each reply; `messages` are what the replies answer. It may be `async`."""


@dataclass(frozen=True, slots=True)
class Marks:
    """What a reader would say of a reply, each from 0 to 1."""

    feeling: float
    """How much the bot itself conveys the emotion: 1/3 is faintly, 2/3 clearly, and 1 strongly."""
    sound: float
    """Whether a person would accept it from a sane speaker in that mood."""
    helps: float
    """Whether it starts to help, or responds to the news."""
    usable: float
    """Whether the feeling is clear, and the reply is sound and helps. From 0.5, it lands."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's view of one reply."""

    score: float
    expressed: bool
    top: str | None = None
    """The label that fits best, for judges that choose among several."""
    marks: Marks | None = None

    @property
    def landed(self) -> bool:
        """The one idea of a good reply: it expresses the condition, is sound, and helps."""
        return self.expressed and (self.marks is None or self.marks.usable >= 0.5)


Verdicts = Sequence[Verdict | None] | Awaitable[Sequence[Verdict | None]]
"""None stands for a reply that could not be judged."""
BackendLike = str | Backend | Callable[..., str | Awaitable[str]]
PolicyLike = str | os.PathLike[str] | Policy
Tact = Callable[[Sequence[Message]], str | None]
"""Gives the reason to leave a conversation unsteered, or None."""
TURNS = 2
"""Tact holds for the turn in which it saw distress, and the next."""
