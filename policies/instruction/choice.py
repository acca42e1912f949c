"""Which of an entry's prompts fits the message, the strength and the conversation so far."""

from collections.abc import Iterator, Sequence

from steerer.judges.language import is_english
from steerer.judges.reader import situation_of
from steerer.policies.instruction.file import Entry, TurnPrompt, broader
from steerer.policies.instruction.template import fill
from steerer.types.conditions import LEVELS, Condition
from steerer.types.messages import Message, Prompt, join, newest_text, system_text, text_of
from steerer.utils.text import without_thoughts, words

_ENOUGH = 1000
"""Characters, to tell a message's language, or to find a reply's lead-in."""


def choose(
    entry: Entry, condition: Condition, messages: Sequence[Message], number: int, *, may_open: bool
) -> Prompt | None:
    """The prompt for `number`, by rotation. None if it needs an opening, and none can be used."""
    text, system = newest_text(messages), fill(entry.system, condition)
    tiers = list(_tiers(entry, condition, text))
    if any(turn.openings for tier in tiers for turn in tier):
        may_open = may_open and is_english(text[:_ENOUGH])
    earlier = (m for m in messages if may_open and m["role"] == "assistant")
    replies = [without_thoughts(text_of(message))[:_ENOUGH] for message in earlier]
    said = {start[:length] for start in map(_start, replies) for length in (1, 2, 3)} - {()}
    for tier in tiers:
        found = [
            (turn, opening)
            for turn in tier
            for opening in [fill(one, condition) for one in turn.openings] or [""]
            if not opening or (may_open and _start(opening) not in said)
        ]
        if found:
            turn, opening = found[number % len(found)]
            if opening and entry.emphasis and condition.level == "intense":
                emphasis = entry.emphasis[number % len(entry.emphasis)]
                opening = join(opening, fill(emphasis, condition), gap=" ")
            preface = opening if turn.preface else ""
            if turn.lead_in and system_text(messages):
                # A lead-in would override the bot's persona and job; without one, it stops.
                preface, opening = opening, ""
            elif turn.lead_in and opening:
                leads = _least_used([fill(lead, condition) for lead in turn.lead_in], replies)
                opening = join(opening, leads[number // len(found) % len(leads)], gap=" ")
            before, after = fill(turn.before, condition), fill(turn.after, condition)
            return Prompt(system, before, after, opening, preface)
    return None if tiers else Prompt(system)


def _least_used(phrases: list[str], replies: list[str]) -> list[str]:
    uses = {phrase: sum(phrase in reply for reply in replies) for phrase in phrases}
    return [phrase for phrase in phrases if uses[phrase] == min(uses.values())]


def _tiers(entry: Entry, condition: Condition, text: str) -> Iterator[list[TurnPrompt]]:
    """The turns for the message's situation, by strength, with the nearest first."""
    turns = list(entry.turns)
    if entry.reads_situation:
        situation = situation_of(text)
        own = situation if any(situation in turn.when for turn in turns) else broader(situation)
        turns = [turn for turn in turns if own in turn.when or "any" in turn.when]
    wanted = LEVELS.index(condition.level)
    for level in sorted(LEVELS, key=lambda level: abs(LEVELS.index(level) - wanted)):
        if tier := [turn for turn in turns if turn.strength == level]:
            yield tier


def _start(text: str) -> tuple[str, ...]:
    return tuple(words(text[:100])[:3])
