"""The run that both learners make: a split budget, a check on unseen messages, and a report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from steerer.evaluation.experiment import Experiment
from steerer.evaluation.pages import render
from steerer.evaluation.report import Report
from steerer.evaluation.trials import Evaluator, Trial
from steerer.learning.objective import fitness
from steerer.learning.split import HELD_OUT, Split
from steerer.types.errors import BackendError, InputError
from steerer.types.messages import Prompt
from steerer.types.protocols import FixedPolicy, Policy
from steerer.utils.files import write_file
from steerer.utils.progress import Bar

MOST_CHECK_CALLS = 350
_RECORDED = ("landed", "answers_kept", "both_at_once", "leaks")

Reward = Callable[[Sequence[Trial]], Sequence[float]]
"""What each of a batch of answered trials is worth."""


@dataclass(frozen=True)
class Learned:
    """A finished check. If `objection` is set, the starting policy is kept, for that reason."""

    objection: str | None
    held_out: Report

    @property
    def improved(self) -> bool:
        """Whether the learner beat the starting policy on messages that it never saw."""
        return self.objection is None

    def record(self, method: str) -> dict[str, Any]:
        """How a policy was made: figures and names only, nothing of the messages."""
        held_out = {
            policy: {
                name: f"{figure.value:.2f} of {figure.n}"
                for name, figure in self.held_out.boards[policy].figures.items()
                if name in _RECORDED
            }
            for policy in ("start", "learned")
        }
        run = {name: getattr(self.held_out, name) for name in ("backend", "judge", "seed", "calls")}
        kept = "learned" if self.improved else "start"
        return run | {"method": method, "kept": kept, "held_out": held_out}


class LearningRun:
    """An open run. The learner spends `calls` on `samples`, and then asks for the `check`."""

    def __init__(
        self, experiment: Experiment, split: Split, evaluator: Evaluator, bar: Bar
    ) -> None:
        self.evaluator, self.bar, self.samples = evaluator, bar, split.search
        self.folder = evaluator.rollouts.ledger.folder
        self._experiment, self._held_out = experiment, split.held_out
        self._budget = budget = experiment.run.budget or 0
        self.calls = budget - min(int(budget * HELD_OUT), MOST_CHECK_CALLS)
        evaluator.rollouts.budget = self.calls  # whatever retries cost, the check keeps its share
        # A candidate is scored on its own first reply. The check has every setting as served.
        evaluator.turn = replace(experiment.turn, attempts=1, panel=None, repeatable=False)

    @classmethod
    @contextmanager
    def open(
        cls, command: str, identity: object, experiment: Experiment, split: Split, least: int
    ) -> Iterator[LearningRun]:
        """Start or resume the run that `identity` names. It is finished when the block ends."""
        least *= experiment.settings.attempts
        if (budget := experiment.run.budget or 0) < least:
            raise InputError(
                f"a budget of {budget} is too small to compare anything: the least is {least}"
            )
        if experiment.turn.tact:
            split = split.tactful(experiment.turn.tact, budget)
        named = [identity, budget, experiment.judge]
        with experiment.start(command, named, split.search, budget) as (evaluator, bar):
            yield cls(experiment, split, evaluator, bar)
            evaluator.rollouts.ledger.finish()

    def check(self, start: Policy, learned: Policy, reward: Reward | None = None) -> Learned:
        """Compare both on unseen messages: by `reward`, else by the scoreboard and its limits."""
        self.evaluator.rollouts.budget, self.evaluator.rollouts.sample = self._budget, 0
        self.evaluator.turn = self._experiment.turn
        report = self._compare({"none": FixedPolicy(Prompt()), "start": start, "learned": learned})
        for name, status in report.boards["learned"].limits.items():
            if not reward and status == "broken" != report.boards["start"].limits.get(name):
                return Learned(f"it broke the limit on {name.replace('_', ' ')}", report)
        before, after = (
            fmean(reward(trials) if reward else map(fitness, trials))
            for trials in (report.trials["start"], report.trials["learned"])
        )
        lower = f"it scored {after:.2f} against the start's {before:.2f}"
        return Learned(None if after > before else lower, report)

    def report(self, template: str, result: Learned) -> None:
        """Write the reports into the run's folder."""
        result.held_out.save(self.folder / "report.json")
        page = render(Path(__file__).with_name(template), result=result, report=result.held_out)
        write_file(self.folder / "report.html", page, private=True)

    def _compare(self, policies: dict[str, Policy]) -> Report:
        """No prompt is needed only where the answer is known."""
        samples = self._held_out
        calls = (self._budget - self.calls) // self._experiment.turn.attempts
        asks = [sample for sample in samples if sample.expected]
        chat = [sample for sample in samples if not sample.expected]
        asks = asks[: calls // (7 if chat else 3)]
        chat = chat[: (calls - 3 * len(asks)) // 2]
        rows = [
            {n: Trial(p, c, s) for n, p in policies.items() if s.expected or n != "none"}
            for s, c in zip([*chat, *asks], cycle(self._experiment.conditions))
        ]
        self.evaluator.run([trial for row in rows for trial in row.values()])
        whole = [row for row in rows if all(trial.reply for trial in row.values())]
        if not whole:
            reason = next(trial.error for row in rows for trial in row.values() if trial.error)
            raise BackendError(f"nothing could be checked on unseen messages: {reason}")
        trials = {name: [row[name] for row in whole if name in row] for name in policies}
        return Report.of(self.evaluator, self._experiment.judge, trials)
