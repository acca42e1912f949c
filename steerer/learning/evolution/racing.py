"""Our method: it evolves form, place and wording, and spends its calls by racing."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, cycle, islice
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from steerer.evaluation.samples import Sample
from steerer.evaluation.trials import Evaluator, Trial
from steerer.learning.evolution.loop import Child
from steerer.learning.evolution.phrases import POOL, ROTATION, Phrases, Slot
from steerer.learning.evolution.recipes import WHEN, Recipe, When, edits, library, reworded, slot_of
from steerer.learning.objective import counts, fitness
from steerer.learning.split import by_kind
from steerer.policies.instruction.file import Entry, policy_file
from steerer.policies.instruction.policy import InstructionPolicy
from steerer.types.conditions import Condition

LEAST_GENERATION = 32
# What each generation changes. A small budget gets only the first few, a large one all.
_PLAN = (
    *("statement", "question", "stem", "system", "stem", "line"),
    *("statement", "question", "stem", "stem"),
)


class RacingMethod:
    """Each generation changes one part of the recipe. Children and parent then race.

    All answer the same few messages, the worse half drops out, and the rest answer more.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        starts: Mapping[Condition, Entry],
        samples: Sequence[Sample],
        calls: int,
        phrases: Phrases,
        openings: Mapping[str, Mapping[Condition, Entry]],
        *,
        gentle: bool,
        propose: Callable[[str], str] | None,
    ) -> None:
        self._evaluator, self._starts, self._calls = evaluator, starts, calls
        self._phrases, self._gentle, self._propose = phrases, gentle, propose
        self._openings = openings
        self._rng = random.Random(evaluator.rollouts.seed)
        first = next(iter(starts))
        self._library = library(next(iter(first.parts)) if samples[0].text else "text")
        self._samples: dict[str, Iterator[Sample]] = {
            when: _in_turn(part, when) for when, part in by_kind(samples, calls).items()
        }
        self._conditions = cycle(starts)
        self._plan = list(("system", "system") if gentle else _PLAN)
        self._plan[:0] = ["openings"] if openings else []
        del self._plan[max(2, (calls - evaluator.rollouts.asked) // LEAST_GENERATION) :]
        self._focus, self._allowance, self._recipe = "", 0, Recipe()
        self._tried: set[tuple[str, object]] = set()

    def first(self) -> Recipe:
        """The starting policy, unchanged."""
        return Recipe()

    def children(self, parent: Recipe) -> list[Child[Recipe]]:
        """The parent and its rivals for the next part in the plan that can change."""
        while self._plan:
            self._allowance = (self._calls - self._evaluator.rollouts.asked) // len(self._plan)
            self._focus = self._plan.pop(0)
            if self._users(parent, self._focus):
                return [Child(parent, f"choose among the {self._focus}s")]
            most = min(7, max(3, self._allowance // 12))
            if rivals := list(islice(self._rivals(parent), most)):
                return [Child(parent, f"keep the {self._focus} prompt"), *rivals]
        return []

    def select(self, children: Sequence[Child[Recipe]]) -> tuple[Child[Recipe], float] | None:
        """Race the children by successive halving."""
        if users := self._users(children[0].genes, self._focus):
            score = self._race_phrases(*users[0])
            return None if score is None else (children[0], score)
        kinds = [self._focus] if self._focus in WHEN else list(self._samples)
        policies = [
            self._policy({c: self._entry(k.genes, c) for c in self._starts}) for k in children
        ]
        seen: list[list[float]] = [[] for _ in children]
        alive = list(range(len(children)))
        rounds = math.ceil(math.log2(len(children)))
        for _ in range(rounds):
            each = max(1, self._allowance // (rounds * len(alive)))
            cases = [
                (next(self._conditions), next(self._samples[self._rng.choice(kinds)]))
                for _ in range(each)
            ]
            fitnesses = self._fitnesses(
                [Trial(policies[i], *case) for case in cases for i in alive]
            )
            for at in range(0, len(fitnesses), len(alive)):
                row = fitnesses[at : at + len(alive)]
                for index, value in zip(alive, row, strict=True):
                    if value is not None and None not in row:  # only a full row compares fairly
                        seen[index].append(value)
            if not seen[alive[0]]:
                return None
            alive = sorted(alive, key=lambda i: (-fmean(seen[i]), i))[: math.ceil(len(alive) / 2)]
        self._recipe = children[alive[0]].genes
        return children[alive[0]], fmean(seen[alive[0]])

    def entry(self, condition: Condition) -> Entry:
        """The last survivor, with the best phrases for `condition`."""
        return self._entry(self._recipe, condition)

    def _rivals(self, parent: Recipe) -> Iterator[Child[Recipe]]:
        """Untried changes to the part in focus: library forms first, then edits of its own."""
        focus = self._focus
        if focus == "openings":
            yield from (Child(replace(parent, openings=n), f"{n} openings") for n in self._openings)
        if focus not in ("system", *self._samples):
            return
        options: Any = self._library["gentle" if self._gentle else focus]
        found = ((form, f"new {focus} prompt") for form in options)
        if focus != "system" and (own := getattr(parent, focus) or options[0]):
            proposed = self._propose and reworded(own, self._propose)
            suggestions = [(proposed, "the proposer's wording")] if proposed else []
            found = (pair for pair in chain(suggestions, found, edits(own, self._rng)))
        for form, edit in found:
            child = replace(parent, **{focus: form})
            if (focus, form) not in self._tried:
                self._tried.add((focus, form))
                with suppress(ValidationError):  # it would leave some messages with no prompt
                    for condition in self._starts:
                        self._entry(child, condition)
                    yield Child(child, edit)

    def _users(self, recipe: Recipe, focus: str) -> list[tuple[When, Slot]]:
        """The forms whose phrase slot is `focus`."""
        slots = ((when, slot_of(getattr(recipe, when))) for when in WHEN)
        return [(when, slot) for when, slot in slots if slot and slot == focus]

    def _race_phrases(self, when: When, slot: Slot) -> float | None:
        """Try each condition's phrases, fewer each round, and return the last round's mean."""
        answered: list[float] = []
        share = self._allowance // len(self._starts)
        for field in (min(POOL, max(ROTATION + 2, share // 4)), ROTATION + 2):
            keys, trials = [], []
            for condition in self._starts:
                start = self._start(self._recipe, condition)
                policies = {
                    phrase: self._policy({condition: self._recipe.entry(start, _only(phrase))})
                    for phrase in self._phrases.best(condition, slot, field)
                }
                for number, phrase in zip(range(share // 2), cycle(policies)):
                    if number % len(policies) == 0:
                        sample = next(self._samples[when])
                    keys.append((condition, phrase))
                    trials.append(Trial(policies[phrase], condition, sample))
            results = [
                (k, w) for k, w in zip(keys, self._fitnesses(trials), strict=True) if w is not None
            ]
            for (condition, phrase), value in results:
                self._phrases.record(condition, slot, phrase, value)
            answered = [value for _, value in results] or answered
        return fmean(answered) if answered else None

    def _entry(self, recipe: Recipe, condition: Condition) -> Entry:
        start = self._start(recipe, condition)
        return recipe.entry(start, lambda slot: self._phrases.best(condition, slot))

    def _start(self, recipe: Recipe, condition: Condition) -> Entry:
        return self._openings.get(recipe.openings or "", {}).get(condition, self._starts[condition])

    def _policy(self, entries: Mapping[Condition, Entry]) -> InstructionPolicy:
        return InstructionPolicy(policy_file(entries))

    def _fitnesses(self, trials: list[Trial]) -> list[float | None]:
        self._evaluator.run(trials)
        return [fmean(map(fitness, [t, *t.others])) if counts(t) else None for t in trials]


def _only(phrase: str) -> Callable[[Slot], list[str]]:
    return lambda slot: [phrase]


def _in_turn(samples: list[Sample], when: When) -> Iterator[Sample]:
    """Endless samples. Two questions in three have a known answer, and one statement in three."""
    known = [sample for sample in samples if sample.expected]
    others = [sample for sample in samples if not sample.expected]
    with_answer, without = cycle(known or others), cycle(others or known)
    most, rest = (with_answer, without) if when == "question" else (without, with_answer)
    return map(next, cycle([most, most, rest]))
