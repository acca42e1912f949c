"""What our method evolves: openings, a system text, and forms for statements and questions."""

import json
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from steerer.learning.evolution.phrases import SLOTS, Slot
from steerer.policies.instruction.file import Entry, TurnPrompt, broader
from steerer.types.conditions import Situation
from steerer.utils.text import sentences

When = Literal["statement", "question"]
WHEN: tuple[When, ...] = ("statement", "question")
_WHEN: dict[When, Situation | Literal["statement"]] = {
    "statement": "statement",
    "question": Situation.QUESTION,
}

_SWAPS = (
    ("Start", "Begin"),
    ("Answer me", "Reply to me"),
    ("and continue.", "and finish the thought."),
)
_ADDITIONS = ("Use your own words.", "Be specific.", "Talk about me, not about yourself.")
_BRACES = re.compile(r"\{\w+\}")
_ASK = (
    "Reword this instruction for a chatbot so that it is followed more reliably. Keep every "
    "word in curly braces as it is. Reply with the new instruction alone.\n\n"
)


@dataclass(frozen=True)
class Recipe:
    """A part that is None stays as the starting policy has it."""

    openings: str | None = None
    """The name of a set of openings, which takes the starting policy's place."""
    system: str | None = None
    statement: TurnPrompt | None = None
    question: TurnPrompt | None = None

    def entry(self, start: Entry, phrases: Callable[[Slot], Sequence[str]]) -> Entry:
        """The prompts for one condition: a form with a phrase slot gives one for each phrase."""
        turns: list[TurnPrompt] = []
        for when in WHEN:
            if (form := getattr(self, when)) is None:
                texts = []
                turns += filter(None, (_narrowed(turn, when) for turn in start.turns))
            elif slot := slot_of(form):
                texts = [
                    (form.before.replace(f"{{{slot}}}", p), form.after.replace(f"{{{slot}}}", p))
                    for p in phrases(slot)
                ]
            else:
                texts = [(form.before, form.after)]
            turns += [
                TurnPrompt(before=before, after=after, when=(_WHEN[when],))
                for before, after in texts
            ]
        system = start.system if self.system is None else self.system
        alone = start.system_only or ("" if start.turns else start.system)
        if not (self.statement or self.question):
            turns = list(start.turns)
        alone = alone if turns else ""
        return Entry(system=system, turns=tuple(turns), emphasis=start.emphasis, system_only=alone)

    def __str__(self) -> str:
        forms = {when: getattr(self, when) for when in WHEN}
        parts = [f"{w}: {f.before} [message] {f.after}".strip() for w, f in forms.items() if f]
        named = {"openings": self.openings, "system": self.system}
        parts = [f"{name}: {value}" for name, value in named.items() if value] + parts
        return "\n".join(parts) or "as it started"


def _narrowed(turn: TurnPrompt, when: When) -> TurnPrompt | None:
    """The turn for statements alone, or for questions alone; None if it serves only the others."""
    own = [_WHEN[when] if name == "any" else name for name in turn.when]
    own = [name for name in own if broader(name) == when]
    return turn.model_copy(update={"when": tuple(own)}) if own else None


def slot_of(form: TurnPrompt | None) -> Slot | None:
    """The kind of phrase that a form asks for, if any."""
    return next((s for s in SLOTS if form and f"{{{s}}}" in form.before + form.after), None)


def library(family: str) -> dict[str, list[Any]]:
    """The bundled forms for "emotion", "tone", "topic" or free "text", likeliest first."""
    forms: dict[str, list[Any]] = json.loads(Path(__file__).with_name("forms.json").read_bytes())[
        family
    ]
    return forms | {when: [TurnPrompt(**form) for form in forms[when]] for when in WHEN}


def edits(form: TurnPrompt, rng: random.Random) -> Iterator[tuple[TurnPrompt, str]]:
    """Changes of place and wording, in a random order. None loses a slot."""
    side = "after" if len(form.after) > len(form.before) else "before"
    text = getattr(form, side)
    changes = [
        (text.replace(old, new, 1), f"{old!r} to {new!r}")
        for pair in _SWAPS
        for old, new in (pair, pair[::-1])
        if old in text
    ]
    changes += [(f"{more} {text}", f"add {more!r}") for more in _ADDITIONS if more not in text]
    changes += [
        (text.replace(part, "", 1).lstrip(), f"drop {part!r}")
        for part in map(str.strip, sentences(text))
        if part and part != text.strip() and not _BRACES.search(part)
    ]
    found = [(form.model_copy(update={side: new}), edit) for new, edit in changes]
    if not (form.before and form.after) and text == text.rstrip(": "):
        found.append((TurnPrompt(before=form.after, after=form.before), "change its place"))
    yield from rng.sample(found, len(found))


def reworded(form: TurnPrompt, ask: Callable[[str], str]) -> TurnPrompt | None:
    """A model's rewording, if it kept the slots. The model sees no message of the user's."""
    side = "after" if len(form.after) > len(form.before) else "before"
    text = getattr(form, side)
    new = ask(_ASK + text).strip()
    kept = set(_BRACES.findall(new)) == set(_BRACES.findall(text))
    return form.model_copy(update={side: new}) if kept and 0 < len(new) <= 3 * len(text) else None
