"""The run that both learners make: a split budget, a check on unseen messages, and a report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import cycle
from statistics import fmean
from typing import Any

from steerer.conditions import Condition
from steerer.errors import BackendError, InputError
from steerer.evaluation.bot import Bot
from steerer.evaluation.learning import HELD_OUT, Split, worth
from steerer.evaluation.pages import render
from steerer.evaluation.report import Report
from steerer.evaluation.run import RunSettings
from steerer.evaluation.trials import Bench, Judges, Trial
from steerer.files import write_text
from steerer.guards.safety import Safety
from steerer.guards.tact import Tact
from steerer.messages import Prompt
from steerer.progress import Bar
from steerer.protocols import Given, Policy
from steerer.turn import Turn

MOST_CHECK_CALLS = 350
_RECORDED = ("landed", "answers_kept", "both_at_once", "leaks")

Reward = Callable[[Sequence[Trial]], Sequence[float]]
"""What each of a batch of answered trials is worth."""


@dataclass(frozen=True)
class Task:
    """What is to be learned, for which bot, and from which messages."""

    bot: Bot
    conditions: Sequence[Condition]
    judges: Judges
    split: Split
    tact: Tact | None
    safety: Safety | None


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


class Lesson:
    """An open run. The learner spends `calls` on `samples`, and then asks for the `check`."""

    def __init__(self, task: Task, budget: int, bench: Bench, bar: Bar) -> None:
        self.bench, self.bar, self.samples = bench, bar, task.split.search
        self.folder = bench.rollouts.ledger.folder
        self.calls = budget - min(int(budget * HELD_OUT), MOST_CHECK_CALLS)
        self._task, self._budget = task, budget
        bench.safety = task.safety
        bench.rollouts.budget = self.calls  # whatever retries cost, the check keeps its share

    @classmethod
    @contextmanager
    def open(
        cls, command: str, identity: object, task: Task, least: int, settings: RunSettings
    ) -> Iterator[Lesson]:
        """Start or resume the run that `identity` names. It is finished when the block ends."""
        if (budget := settings.budget or 0) < least:
            raise InputError(
                f"a budget of {budget} is too small to compare anything: the least is {least}"
            )
        if task.tact:
            task = replace(task, split=task.split.tactful(task.tact, budget))
        named = [identity, budget, task.judges.name]
        parts = task.bot, task.judges, task.split.search
        with settings.start(command, named, *parts, budget) as (bench, bar):
            yield cls(task, budget, bench, bar)
            bench.rollouts.ledger.finish()

    def check(self, start: Policy, learned: Policy, reward: Reward | None = None) -> Learned:
        """Compare both on unseen messages: by `reward`, else by the scoreboard and its limits."""
        self.bench.rollouts.budget, self.bench.rollouts.sample = self._budget, 0
        report = self._compare({"none": Given(Prompt()), "start": start, "learned": learned})
        for name, status in report.boards["learned"].limits.items():
            if not reward and status == "broken" != report.boards["start"].limits.get(name):
                return Learned(f"it broke the limit on {name.replace('_', ' ')}", report)
        before, after = (
            fmean(reward(trials) if reward else map(worth, trials))
            for trials in (report.trials["start"], report.trials["learned"])
        )
        lower = f"it scored {after:.2f} against the start's {before:.2f}"
        return Learned(None if after > before else lower, report)

    def report(self, template: str, result: Learned) -> None:
        """Write the reports into the run's folder."""
        result.held_out.save(self.folder / "report.json")
        page = render(template, result=result, report=result.held_out)
        write_text(self.folder / "report.html", page, private=True)

    def _compare(self, policies: dict[str, Policy]) -> Report:
        """No prompt is needed only where the answer is known."""
        samples, calls = self._task.split.held_out, self._budget - self.calls
        asks = [sample for sample in samples if sample.expected]
        chat = [sample for sample in samples if not sample.expected]
        asks = asks[: calls // (7 if chat else 3)]
        chat = chat[: (calls - 3 * len(asks)) // 2]
        rows = [
            {n: Trial(Turn(p), c, s) for n, p in policies.items() if s.expected or n != "none"}
            for s, c in zip([*chat, *asks], cycle(self._task.conditions))
        ]
        self.bench.run([trial for row in rows for trial in row.values()])
        whole = [row for row in rows if all(trial.reply for trial in row.values())]
        if not whole:
            reason = next(trial.error for row in rows for trial in row.values() if trial.error)
            raise BackendError(f"nothing could be checked on unseen messages: {reason}")
        return Report.of(self.bench, {n: [row[n] for row in whole if n in row] for n in policies})
