"""What any learner learns from: messages split in two, and what a reply is worth."""

from __future__ import annotations

import random
from dataclasses import dataclass

from steerer.errors import InputError
from steerer.evaluation.samples import Sample, Source, bundled_samples, read_samples
from steerer.evaluation.trials import Trial
from steerer.guards.tact import Tact
from steerer.words import runs, words

HELD_OUT = 0.3
"""The share of the budget, and of the user's messages, that is kept for the check."""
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
