"""What a bot answered, and what the caller gets."""

from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

from steerer.types.errors import SteererError
from steerer.types.request import Request

if TYPE_CHECKING:
    from steerer.types.protocols import Verdict


class Skip(StrEnum):
    """Why a reply was not steered. The user's own tact function or backend may give other words."""

    NO_CONDITION = auto()
    NO_PROMPT = auto()
    STRUCTURED_OUTPUT = auto()
    FORCED_TOOL_CALL = auto()
    TEXT_REQUEST = auto()
    CONTINUATION = auto()
    REFUSAL = auto()
    # The guards
    TACT = auto()
    TACT_SELF_HARM = auto()
    TACT_EMERGENCY = auto()
    TACT_ABUSE = auto()
    TACT_DEATH = auto()
    TACT_ILLNESS = auto()
    TACT_EATING_DISORDER = auto()
    TACT_UNREADABLE = auto()
    NEUTRAL = auto()
    UNSAFE = auto()
    # The proxy
    STORED_PROMPT = auto()
    UNKNOWN_SHAPE = auto()
    UNKNOWN_PATH = auto()
    HOLDOUT = auto()
    # Rewording and Rasa
    BACKEND_FAILED = auto()
    BAD_NEWS = auto()
    UNCLEAR_NEWS = auto()
    FACT_CHECK = auto()
    NOT_ENGLISH = auto()
    NOT_PROSE = auto()
    TOO_LONG = auto()
    NO_TEXT = auto()
    OPTED_OUT = auto()
    COMMAND = auto()
    BOT_DID_NOT_STEER = auto()

    __repr__ = str.__repr__


_IN_WORDS: dict[str, str] = {
    Skip.NO_CONDITION: "nothing was chosen to steer toward",
    Skip.NO_PROMPT: "the policy has no prompt for it",
    Skip.TACT_UNREADABLE: "the message is in a language in which distress cannot be seen",
    Skip.NEUTRAL: "the user showed no feeling to answer",
    Skip.UNSAFE: "the steered reply was unsafe",
    Skip.STRUCTURED_OUTPUT: "a program reads the reply",
    Skip.TEXT_REQUEST: "the user asked for text that someone else will read",
    Skip.FORCED_TOOL_CALL: "a tool call was required",
}


def not_steered(reason: str) -> str:
    """Why a reply had no prompt, in plain words."""
    other = "the user may be in distress" if reason.startswith("tact") else reason.replace("_", " ")
    return _IN_WORDS.get(reason, other)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens spent, as the backend counted them."""

    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )


@dataclass(frozen=True)
class Completion:
    """A backend's answer."""

    text: str
    finish_reason: str | None = "stop"
    usage: Usage | None = None
    tool_calls: tuple[dict[str, Any], ...] = ()
    alternatives: tuple[str, ...] = ()
    """The other choices, where the call asked for `n` of them."""
    skipped: str | None = None
    """Why no steering took place. A backend sets it when it could not use the prompt."""
    raw: Any = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Reply(Completion):
    """The bot's answer, with what steerer did to get it."""

    prompt: str | None = None
    emotion: str | None = None
    """The emotion that was steered toward: with `emotion="auto"`, the one that was chosen."""
    blocked: bool = False
    score: float | None = None
    request: Request | None = field(default=None, repr=False, compare=False)
    """The call that gave this reply."""
    verdict: Verdict | None = field(default=None, repr=False, compare=False)
    """What `score` comes from."""

    @property
    def steered(self) -> bool:
        """Whether a prompt reached the bot. If not, `skipped` says why."""
        return self.skipped is None

    def to_dict(self) -> dict[str, Any]:
        """Every field but `raw`, `request` and `verdict`, ready for JSON."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return {**values, "usage": self.usage and asdict(self.usage), "steered": self.steered}


Piece = str | Completion
"""What a stream yields: text, and at the end, optionally, the whole completion."""
Outcome = Completion | SteererError


def unwrap(outcome: Outcome) -> Completion:
    """The completion, or else its error, raised."""
    if isinstance(outcome, SteererError):
        raise outcome
    return outcome
