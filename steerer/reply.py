"""What a bot answered, and what the caller gets."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any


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

    @property
    def steered(self) -> bool:
        """Whether a prompt reached the bot. If not, `skipped` says why."""
        return self.skipped is None

    def to_dict(self) -> dict[str, Any]:
        """Every field but `raw`, ready for JSON."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "raw"}
        return {**values, "usage": self.usage and asdict(self.usage), "steered": self.steered}
