"""The words that a firm prompt asks the bot to open with, and what the search learns about each.

A stem is a sentence's start, for the bot to finish; a line is a whole short sentence.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

from steerer.judges.llm import LLMJudge
from steerer.judges.panel import Panel
from steerer.policies.instruction.template import fill
from steerer.types.conditions import Condition
from steerer.types.protocols import Verdict
from steerer.utils.text import words

Slot = Literal["stem", "line"]
SLOTS: tuple[Slot, ...] = ("stem", "line")
ROTATION = 5
"""Phrases in use at once: a fifth of the replies each, well under the limit on variety."""
LONGEST = 5
"""Words in a phrase. A reply that says six words of its prompt counts as a leak."""
POOL = 16
_PRIOR_WEIGHT = 4
_ANY_TOPIC = Condition(topic="*")
_ASK = "Write five short sentences that sound very {condition}. Put each on its own line."
_SENTENCE = re.compile(r"[A-Z][\w ,'-]*[.!?]")


class Phrases:
    """Each condition's candidates. The judge ranks them for free, and the bot's replies correct it.

    An emotion has bundled phrases, and all topics share some. Any other tone gets the best of the
    emotions' phrases, of patterns filled with its name, and of what `ask` (a model) suggests.
    """

    def __init__(
        self, conditions: Sequence[Condition], panel: Panel, ask: Callable[[str], str]
    ) -> None:
        bank = json.loads(Path(__file__).with_name("phrases.json").read_bytes())
        self._priors: dict[tuple[Condition, Slot], dict[str, float]] = {}
        self._seen: dict[tuple[Condition, Slot, str], list[float]] = defaultdict(list)
        self._endings: dict[tuple[Slot, str], list[float]] = defaultdict(list)
        self._priors[_ANY_TOPIC, "stem"] = dict.fromkeys(bank.pop("topic")["stem"], 0.4)
        for condition in (c for c in conditions if not c.topic):
            groups = [bank[condition.emotion]] if condition.emotion else list(bank.values())
            if condition.tone:
                said = [s.split() for s in _SENTENCE.findall(ask(fill(_ASK, condition)))]
                lines = [" ".join(s) for s in said if len(s) <= LONGEST]
                groups += [{"line": lines, "stem": [" ".join(s[:4]) for s in said if len(s) > 4]}]
            for slot in SLOTS:
                texts = [fill(text, condition) for group in groups for text in group[slot]]
                texts = [text for text in dict.fromkeys(texts) if len(words(text)) <= LONGEST]
                priors = dict(zip(texts, _priors(panel, condition, texts), strict=True))
                best = sorted(priors, key=priors.__getitem__, reverse=True)[:POOL]
                self._priors[condition, slot] = {text: priors[text] for text in best}

    def record(self, condition: Condition, slot: Slot, phrase: str, fitness: float) -> None:
        """Note what a reply that was asked for `phrase` was worth."""
        condition = _ANY_TOPIC if condition.topic else condition
        self._seen[condition, slot, phrase].append(fitness)
        self._endings[slot, words(phrase)[-1]].append(
            fitness - self._priors[condition, slot][phrase]
        )

    def best(self, condition: Condition, slot: Slot, count: int = ROTATION) -> list[str]:
        """The most promising phrases, no two of which open with the same three words."""
        condition = _ANY_TOPIC if condition.topic else condition
        priors = self._priors.get((condition, slot), {})
        gaps = [gap for (s, _), seen in self._endings.items() if s == slot for gap in seen]
        usual = fmean(gaps or [0])

        def promise(phrase: str) -> float:
            # A phrase's last word decides much of how the bot goes on, whatever the emotion.
            alike = [*self._endings[slot, words(phrase)[-1]], *[usual] * 4 * _PRIOR_WEIGHT]
            prior = priors[phrase] + fmean(alike)
            return fmean([*self._seen[condition, slot, phrase], *[prior] * _PRIOR_WEIGHT])

        chosen: dict[tuple[str, ...], str] = {}
        for phrase in sorted(priors, key=promise, reverse=True):
            chosen.setdefault(tuple(words(phrase)[:3]), phrase)
        return list(chosen.values())[:count]


def _priors(panel: Panel, condition: Condition, phrases: list[str]) -> list[float]:
    """How much feeling each phrase has by itself. A chat model is not paid to say."""
    if isinstance(panel.own, LLMJudge):
        return [0.5] * len(phrases)
    priors = []
    for verdict in panel.verdicts(condition, phrases, [""] * len(phrases)):
        verdict = verdict or Verdict(0, False)
        score = verdict.marks.feeling if verdict.marks else min(1, max(0, verdict.score))
        priors.append(0.3 + 0.3 * verdict.expressed + 0.1 * score)
    return priors
