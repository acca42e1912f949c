"""What a reply is steered toward: an emotion, a topic, a free-form tone, or several at once."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, replace
from typing import Any, Literal

from steerer.errors import InputError

Kind = Literal["emotion", "topic", "tone"]

MAX_CONDITION_LENGTH = 200
AUTO = "auto"
"""In place of an emotion: the one that fits the user's own, which the turn chooses."""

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
    """An emotion, a topic and a tone, each optional. It is false when all are unset."""

    emotion: str | None = None
    topic: str | None = None
    tone: str | None = None

    def updated(self, **settings: Any) -> Condition:
        """Apply `emotion=`, `topic=` and `condition=` as users give them; None turns one off."""
        changes = {}
        for setting, value in settings.items():
            text = _clean(setting, value)
            kind = "tone" if setting == "condition" else setting
            if text and kind == "emotion":
                text = AUTO if text.lower() == AUTO else emotion_named(text)
            changes[kind] = text
        return replace(self, **changes) if changes else self

    @property
    def parts(self) -> dict[Kind, str]:
        """The parts that are set, by kind."""
        parts: dict[Kind, str | None] = {
            "emotion": self.emotion,
            "tone": self.tone,
            "topic": self.topic,
        }
        return {kind: value for kind, value in parts.items() if value}

    def __bool__(self) -> bool:
        return bool(self.emotion or self.topic or self.tone)

    def __str__(self) -> str:
        return " and ".join(self.parts.values())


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
