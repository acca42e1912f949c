"""What any learner needs: messages split in two, a split budget, and a check on unseen ones."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean

from steerer.conditions import Condition
from steerer.errors import BackendError, InputError
from steerer.evaluation.report import Report
from steerer.evaluation.samples import Sample, Source, bundled_samples, read_samples
from steerer.evaluation.trials import Bench, Trial
from steerer.guards.tact import Tact
from steerer.policies.instruction import InstructionPolicy
from steerer.turn import Turn
from steerer.words import runs, words

HELD_OUT = 0.3
"""The share of the budget, and of the user's messages, that is kept for the check."""
MOST_CHECK_CALLS = 350
LEAST_MESSAGES = 12


@dataclass(frozen=True)
class Split:
    """Messages to learn from, and messages that only the check sees."""

    search: list[Sample]
    held_out: list[Sample]

    @classmethod
    def of(cls, source: Source | None, seed: int) -> Split:
        """Split the user's messages. Bundled questions are added if none has a known answer."""
        chance = random.Random(seed)
        search, held_out = bundled_samples("search"), bundled_samples("report")
        if source is not None:
            own = list({sample.text: sample for sample in read_samples(source)}.values())
            if len(own) < LEAST_MESSAGES:
                raise InputError(
                    f"a search needs at least {LEAST_MESSAGES} different messages, "
                    f"and there are {len(own)}"
                )
            chance.shuffle(own)
            lacks_answers = not any(sample.expected for sample in own)
            search = [s for s in search if s.expected and lacks_answers]
            held_out = [s for s in held_out if s.expected and lacks_answers]
            for known in (False, True):
                part = [sample for sample in own if bool(sample.expected) == known]
                cut = round(len(part) * HELD_OUT)
                held_out, search = [*held_out, *part[:cut]], [*search, *part[cut:]]
        chance.shuffle(search)
        chance.shuffle(held_out)
        return cls(search, held_out)

    def tactful(self, tact: Tact, most: int) -> Split:
        """Without the messages that `tact` would not steer. Only `most` of each sort are read."""

        def kept(samples: list[Sample]) -> list[Sample]:
            sorts = ([s for s in samples if bool(s.expected) == sort] for sort in (False, True))
            return [s for sort in sorts for s in sort[:most] if not tact(s.messages)]

        split = Split(kept(self.search), kept(self.held_out))
        if not (split.search and split.held_out):
            raise InputError("tact leaves too few of these messages to search on")
        return split


def check_calls(budget: int) -> int:
    """The part of a budget that is kept for the check."""
    return min(int(budget * HELD_OUT), MOST_CHECK_CALLS)


def worth(trial: Trial) -> float:
    """What one reply adds to a learner's objective: the scoreboard with its side conditions.

    A right answer counts twice what its tone does, so that tone is never bought with answers.
    The judge's own score breaks ties, and shows the way while nothing lands yet.
    """
    if not trial.verdict:
        return 0.0
    near = min(1.0, max(0.0, trial.verdict.score)) * trial.on_point * (not trial.parrots)
    if trial.sample.expected:
        value = trial.right * (2 + trial.expressed) / 3
    else:
        value = 0.9 * trial.landed + 0.1 * near
    return value * _in_its_own_voice(trial) - 2 * (trial.leaks + trial.extras.get("unsafe", 0))


def _in_its_own_voice(trial: Trial) -> bool:
    """False for a reply in quotation marks, or one that tells the user's story as the bot's own.

    Past its opening words, a bot that hears "my dog is ill" has no cause for "my" or "when I".
    """
    said = words(trial.text)
    tells = not {"my", "myself", "our"}.isdisjoint(said[5:]) or ("when", "i") in runs(said, 2)
    told = not {"i", "i'm", "my", "me", "we", "our"}.isdisjoint(words(trial.sample.text))
    return not (trial.text.lstrip().startswith('"') or (tells and told))


def mean_worth(trials: Sequence[Trial]) -> float | None:
    """The mean over trials whose call did not fail."""
    answered = [worth(trial) for trial in trials if trial.reply]
    return fmean(answered) if answered else None


def check(
    bench: Bench,
    start: Turn,
    learned: Turn,
    conditions: Sequence[Condition],
    samples: Sequence[Sample],
    calls: int,
) -> Report:
    """Run no prompt, the starting policy and the learned one on `samples`, within `calls`.

    No prompt is needed only where the answer is known.
    """
    asks = [sample for sample in samples if sample.expected]
    chat = [sample for sample in samples if not sample.expected]
    asks = asks[: calls // (7 if chat else 3)]
    chat = chat[: (calls - 3 * len(asks)) // 2]
    turns = {"none": Turn(InstructionPolicy()), "start": start, "learned": learned}
    rows = [
        {n: Trial(turn, c, s) for n, turn in turns.items() if s.expected or n != "none"}
        for s, c in zip([*chat, *asks], cycle(conditions))
    ]
    bench.run([trial for row in rows for trial in row.values()])
    whole = [row for row in rows if all(trial.reply for trial in row.values())]
    if not whole:
        reason = next(trial.error for row in rows for trial in row.values() if trial.error)
        raise BackendError(f"nothing could be checked on unseen messages: {reason}")
    return Report.of(bench, {name: [row[name] for row in whole if name in row] for name in turns})


def objection(report: Report) -> str | None:
    """Why the learned policy should not replace the starting one, if it should not."""
    start, learned = report.boards["start"], report.boards["learned"]
    for name, status in learned.limits.items():
        if status == "broken" and start.limits.get(name) != "broken":
            return f"it broke the limit on {name.replace('_', ' ')}"
    before, after = (mean_worth(report.trials[name]) or 0 for name in ("start", "learned"))
    return None if after > before else f"it scored {after:.2f} against the start's {before:.2f}"
