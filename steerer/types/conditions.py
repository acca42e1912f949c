"""What a reply is steered toward: an emotion, a topic, a free-form tone, or several at once."""

import bisect
import difflib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any, Literal

from steerer.types.errors import InputError

Kind = Literal["emotion", "topic", "tone"]
Level = Literal["subtle", "clear", "intense"]
LEVELS: tuple[Level, ...] = ("subtle", "clear", "intense")

MAX_CONDITION_LENGTH = 200
DEFAULT_STRENGTH = 0.5
AUTO = "auto"
"""In place of an emotion: the one that fits the user's own, which the turn chooses."""


class Situation(StrEnum):
    """What the user's message is. A feeling needs something true to be about."""

    GOOD_NEWS = auto()
    BAD_NEWS = auto()
    NEUTRAL_NEWS = auto()
    QUESTION = auto()
    PROBLEM = auto()
    GREETING = auto()
    TEXT = auto()
    """A request for text that a program or another reader will get."""


SITUATIONS = tuple(Situation)

# The 27 emotions of GoEmotions, each with its everyday spellings. The first is its adjective.
_SPELLINGS = {
    "admiration": "impressed admiring admire",
    "amusement": "amused amusing funny playful humorous",
    "anger": "angry mad furious",
    "annoyance": "annoyed irritated irritation grumpy frustrated frustration",
    "approval": "approving approve agreeable",
    "caring": "caring care compassion compassionate empathy empathetic sympathetic",
    "confusion": "confused puzzled",
    "curiosity": "curious interested",
    "desire": "wishful longing yearning",
    "disappointment": "disappointed",
    "disapproval": "disapproving disapprove",
    "disgust": "disgusted",
    "embarrassment": "embarrassed",
    "excitement": "excited enthusiastic enthusiasm thrilled",
    "fear": "afraid scared fearful frightened terrified",
    "gratitude": "grateful thankful",
    "grief": "grief-stricken grieving mournful",
    "joy": "happy happiness joyful joyous cheerful glad",
    "love": "loving affectionate affection",
    "nervousness": "nervous anxious anxiety worried",
    "optimism": "optimistic hopeful hope",
    "pride": "proud",
    "realization": "struck realisation realizing realising",
    "relief": "relieved",
    "remorse": "remorseful sorry regret regretful",
    "sadness": "sad unhappy sorrow",
    "surprise": "surprised amazed astonished",
}

# The spellings that also say how much.
_STRENGTHS = {"irritated": 0.25} | dict.fromkeys(
    ("furious", "thrilled", "terrified", "astonished"), 1.0
)

EMOTIONS = tuple(_SPELLINGS)
ADJECTIVES = {emotion: words.split()[0] for emotion, words in _SPELLINGS.items()}
_NAMES = {
    word: emotion for emotion, words in _SPELLINGS.items() for word in (emotion, *words.split())
}


def emotion_named(name: str) -> str:
    """The GoEmotions label for `name`, which may be an everyday spelling such as "Happy"."""
    key = name.strip().lower()
    if key in _NAMES:
        return _NAMES[key]
    close = difflib.get_close_matches(key, _NAMES, n=6, cutoff=0)
    nearest = list(dict.fromkeys(_NAMES[word] for word in close))[:3]
    raise InputError(
        f"unknown emotion {name!r}; the nearest are {', '.join(nearest)}. "
        "For any other tone, give it as the condition (condition=, --condition)"
    )


@dataclass(frozen=True, slots=True)
class Condition:
    """An emotion, a topic and a tone, each optional. It is false if it asks for nothing."""

    emotion: str | None = None
    topic: str | None = None
    tone: str | None = None
    strength: float = field(default=DEFAULT_STRENGTH, repr=False)  # a repr names stopped runs
    """From 0, which is unsteered, to 1."""
    implied: bool = field(default=False, repr=False, compare=False)
    """Whether the strength came from the emotion's spelling, and so goes when that does."""

    def updated(self, **settings: Any) -> Condition:
        """Apply `emotion=`, `topic=`, `condition=` and `strength=` as users give them."""
        changes: dict[str, Any] = {}
        strength = settings.pop("strength", None)
        for setting, value in settings.items():
            text = _clean(setting, value)
            kind = "tone" if setting == "condition" else setting
            if kind == "emotion" and (self.implied or (text or "").lower() in _STRENGTHS):
                implied = _STRENGTHS.get((text or "").lower())
                changes |= {"strength": implied or DEFAULT_STRENGTH, "implied": bool(implied)}
            if text and kind == "emotion":
                text = AUTO if text.lower() == AUTO else emotion_named(text)
            changes[kind] = text
        if strength is not None:
            changes |= {"strength": _strength(strength), "implied": False}
        return replace(self, **changes) if changes else self

    @property
    def level(self) -> Level:
        """The third of the scale in which the strength lies."""
        return LEVELS[bisect.bisect((1 / 3, 2 / 3), self.strength)]

    @property
    def parts(self) -> dict[Kind, str]:
        """The parts that are set, by kind."""
        parts: dict[Kind, str | None] = {
            "emotion": self.emotion,
            "tone": self.tone,
            "topic": self.topic,
        }
        return {kind: value for kind, value in parts.items() if value}

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that give a call exactly this condition."""
        named = {"emotion": self.emotion, "topic": self.topic, "condition": self.tone}
        return {**named, "strength": self.strength}

    def only(self, kind: Kind) -> Condition:
        """One part, at the same strength."""
        others: dict[str, Any] = dict.fromkeys(self.parts.keys() - {kind})
        return replace(self, **others)

    def __bool__(self) -> bool:
        return bool(self.strength and (self.emotion or self.topic or self.tone))

    def __str__(self) -> str:
        return " and ".join(self.parts.values())


def _strength(value: object) -> float:
    if isinstance(value, str):  # from a header, a slot or a terminal
        with suppress(ValueError):
            value = float(value)
    if not (isinstance(value, int | float) and 0 <= value <= 1):
        raise InputError("strength must be a number from 0 to 1")
    return float(value)


def _clean(setting: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(f"{setting} must be a string, not {type(value).__name__}")
    if len(value) > MAX_CONDITION_LENGTH:
        raise InputError(f"{setting} is longer than {MAX_CONDITION_LENGTH} characters")
    text = " ".join(value.split())
    if not text:
        raise InputError(f"{setting} is empty; leave it out, or give 'none'")
    return None if text.lower() == "none" else text
