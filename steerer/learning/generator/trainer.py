"""Multi-task training: the generator writes, the bot answers, and PPO learns. It can resume."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from steerer.evaluation.samples import Sample
from steerer.evaluation.trials import Evaluator, Trial
from steerer.learning.generator.ppo import PPO
from steerer.learning.learning_run import Reward
from steerer.learning.objective import counts
from steerer.policies.generator.file import read, save
from steerer.policies.generator.model import cue
from steerer.types.conditions import Condition
from steerer.types.protocols import FixedPolicy

TASKS, PROMPTS = 8, 4
"""A step takes 8 tasks, each with one message, and tries 4 prompts on each."""
CALLS_A_STEP = TASKS * PROMPTS
KNOWN_ANSWERS = 0.3


class Checkpoint(BaseModel):
    """The header of a run's checkpoint."""

    format: Literal["steerer-checkpoint"] = "steerer-checkpoint"
    version: Literal[1] = 1
    curve: list[dict[str, float]]


class Trainer:
    """`curve` has each step's figures. If the file `checkpoint` exists, it goes on from there."""

    def __init__(self, ppo: PPO, evaluator: Evaluator, reward: Reward, checkpoint: Path) -> None:
        self._ppo, self._evaluator, self._reward, self._checkpoint = (
            ppo,
            evaluator,
            reward,
            checkpoint,
        )
        self.curve: list[dict[str, float]] = []
        if checkpoint.exists():
            header, state = read(checkpoint, Checkpoint)
            self.curve = header.curve
            ppo.restore(state)

    def save(self) -> None:
        """Write the checkpoint."""
        save(self._checkpoint, Checkpoint(curve=self.curve), self._ppo.state(), private=True)

    def step(self, conditions: Sequence[Condition], samples: Sequence[Sample]) -> bool:
        """Take a step, unless no call is answered."""
        generator, rollouts = self._ppo.generator, self._evaluator.rollouts
        rollouts.sample = len(self.curve) + 1
        rng = random.Random(f"{rollouts.seed} {rollouts.sample}")
        known, others = ([s for s in samples if bool(s.expected) == sort] for sort in (True, False))
        tasks = islice(cycle(rng.sample(conditions, len(conditions))), TASKS)
        pools = [known if rng.random() < KNOWN_ANSWERS else others for _ in range(TASKS)]
        cases = [(c, rng.choice(p or samples)) for c, p in zip(tasks, pools, strict=True)]
        cases *= PROMPTS

        contexts = [generator.context(cue(c), sample.text) for c, sample in cases]
        written = generator.write(contexts, [rng.getrandbits(32) for _ in cases])
        trials = [
            Trial(FixedPolicy(generator.prompt(condition, turn)), condition, sample)
            for (condition, sample), turn in zip(cases, written, strict=True)
        ]
        self._evaluator.run(trials)
        rows = [row for row, trial in enumerate(trials) if counts(trial)]
        if not rows:
            return False
        scores = dict(zip(rows, self._reward([trials[row] for row in rows]), strict=True))

        # Most of a score is the message's doing, so a prompt counts against its three rivals.
        rivals = defaultdict(list)
        for row, score in scores.items():
            rivals[row % TASKS].append(score)
        figures = self._ppo.update(
            [contexts[row] for row in rows],
            [written[row] for row in rows],
            [score - fmean(rivals[row % TASKS]) for row, score in scores.items()],
            rng,
        )
        outcome = {
            "reward": fmean(scores.values()),
            "landed": fmean(trials[r].landed for r in rows),
        }
        self.curve.append({"calls": rollouts.ledger.calls, **outcome, **figures})
        self.save()
        return True
