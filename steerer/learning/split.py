"""The messages that a learner sees, and those that are held out from it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from steerer.evaluation.bot import Bot
from steerer.evaluation.samples import Sample, Source, bundled_samples, read_samples
from steerer.judges.reader import situation_of
from steerer.policies.instruction.file import broader
from steerer.types.errors import InputError
from steerer.types.protocols import Tact

HELD_OUT = 0.3
"""The share of the budget, and of the user's messages, that is kept for the check."""
LEAST_MESSAGES = 12


@dataclass(frozen=True)
class Split:
    """Messages to learn from, and messages that only the check sees."""

    search: list[Sample]
    held_out: list[Sample]

    @classmethod
    def of(cls, source: Source | None, seed: int, bot: Bot) -> Split:
        """Split the user's messages. Bundled questions are added if none has a known answer."""
        rng, shop = random.Random(seed), not bot.preamble
        search, held_out = (
            bundled_samples("search", shop=shop),
            bundled_samples("report", shop=shop),
        )
        if source is not None:
            own = list({sample.text: sample for sample in read_samples(source)}.values())
            if len(own) < LEAST_MESSAGES:
                raise InputError(
                    f"a search needs at least {LEAST_MESSAGES} different messages, "
                    f"and there are {len(own)}"
                )
            rng.shuffle(own)
            lacks_answers = not any(sample.expected for sample in own)
            search = [s for s in search if s.expected and lacks_answers]
            held_out = [s for s in held_out if s.expected and lacks_answers]
            for known in (False, True):
                part = [sample for sample in own if bool(sample.expected) == known]
                cut = round(len(part) * HELD_OUT)
                held_out, search = [*held_out, *part[:cut]], [*search, *part[cut:]]
        rng.shuffle(search)
        rng.shuffle(held_out)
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


def by_kind(
    samples: Sequence[Sample], most: int
) -> dict[Literal["statement", "question"], list[Sample]]:
    """The statements and the questions. Only `most` are read, with known answers and without."""
    found: dict[Literal["statement", "question"], list[Sample]] = {"statement": [], "question": []}
    for known in (False, True):
        for sample in [s for s in samples if bool(s.expected) == known][:most]:
            found[broader(situation_of(sample.text))].append(sample)
    return {kind: own for kind, own in found.items() if own}
