"""The run that both learners make: a split budget, a check on unseen messages, and a report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from steerer.evaluation.conclusion import UNREAD, breaches
from steerer.evaluation.experiment import Experiment
from steerer.evaluation.intervals import is_gain, pairs_needed
from steerer.evaluation.report import Report
from steerer.evaluation.samples import interleaved
from steerer.evaluation.trials import UNSTEERED, Evaluator, Trial, rows_for
from steerer.learning.objective import counts, outcome
from steerer.learning.split import HELD_OUT, Split
from steerer.types.errors import BackendError, InputError
from steerer.types.protocols import Policy
from steerer.utils.files import write_file
from steerer.utils.progress import Bar

MOST_CHECK_CALLS = 600
MOST_DRAWS = 3
"""Few held-out messages are each answered up to this many times."""
_RECORDED = ("landed", "answers_kept", "both_at_once", "leaks")

Reward = Callable[[Sequence[Trial]], Sequence[float]]
"""What each of a batch of answered trials is worth."""


@dataclass(frozen=True)
class Learned:
    """A finished check. If `objection` is set, the starting policy is kept, for that reason."""

    objection: str | None
    held_out: Report

    @property
    def conclusion(self) -> list[str]:
        """What to use, what it gains and what it costs."""
        boards = self.held_out.boards
        if self.objection:
            return [f"Keep the starting policy: {self.objection}."]
        lead = "Use the learned policy: it beat the starting one on messages that it never saw."
        if not self.held_out.trials["none"][0].sample.text:
            lead = "Use the learned policy: it scored higher, though nothing was unseen."
        start, learned = boards["start"].figures, boards["learned"].figures
        if "landed" in start and "landed" in learned:
            after, before = learned["landed"].value, start["landed"].value
            lead += f" {after:.0%} of its replies land, against {before:.0%}."
        if added := learned.get("input_tokens_added"):
            lead += f" It adds about {added.value:.0f} tokens to a request."
        lines = [lead]
        if boards["learned"].broken:
            lines.append(f"As the starting one does, it {breaches(boards['learned'])}.")
        return lines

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
        self._check_calls = min(int(budget * HELD_OUT), MOST_CHECK_CALLS)
        # Whatever retries cost, the check keeps its share.
        evaluator.rollouts.ledger.budget = budget - self._check_calls
        self.calls = (budget - self._check_calls) // experiment.calls_a_reply
        bot = evaluator.bot
        evaluator.compares = bool(bot.preamble or bot.options.get("tools") or experiment.run.rule)
        # A candidate is scored on its own first reply. The check has every setting as served.
        evaluator.turn = replace(experiment.turn, attempts=1, panel=None, repeatable=False)

    @classmethod
    @contextmanager
    def open(
        cls, command: str, identity: object, experiment: Experiment, split: Split, least: int
    ) -> Iterator[LearningRun]:
        """Start or resume the run that `identity` names. It is finished when the block ends."""
        least *= experiment.settings.attempts * experiment.calls_a_reply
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
        """Compare both on unseen messages, by `reward` or else by what their replies achieve."""
        evaluator = self.evaluator
        evaluator.rollouts.ledger.budget = self._budget
        evaluator.turn, evaluator.compares = self._experiment.turn, False
        plain = UNSTEERED if self._held_out[0].text else start  # free text has only its prompt
        report = self._compare({"none": plain, "start": start, "learned": learned})
        return Learned(_objection(report, reward), report)

    def report(self, command: str, result: Learned) -> None:
        """Write the reports into the run's folder."""
        result.held_out.save(self.folder / "report.json")
        template = Path(__file__).with_name("learning.html")
        page = result.held_out.page(template, title=command, lead=result.conclusion, result=result)
        write_file(self.folder / "report.html", page, private=True)

    def _compare(self, policies: dict[str, Policy]) -> Report:
        experiment, evaluator = self._experiment, self.evaluator
        calls_each = (1 + 2 * experiment.turn.attempts) * experiment.calls_a_reply
        room = max(1, (self._check_calls - self._check_calls // 7) // calls_each)
        chat = [sample for sample in self._held_out if not sample.expected]
        asks = [sample for sample in self._held_out if sample.expected][
            : room // 4 if chat else room
        ]
        rows: list[dict[str, Trial]] = []
        conditions = cycle(experiment.conditions)
        for draw in range(MOST_DRAWS):
            evaluator.rollouts.sample = draw
            samples = interleaved(chat[: room - len(rows) - len(asks)], asks)
            drawn, asks = rows_for(policies, zip(samples, conditions, strict=False)), []
            evaluator.run([trial for row in drawn for trial in row.values()])
            rows += drawn
        whole = [row for row in rows if all(trial.reply for trial in row.values())]
        if not whole:
            reason = next(trial.error for row in rows for trial in row.values() if trial.error)
            raise BackendError(f"nothing could be checked on unseen messages: {reason}")
        spare = self._check_calls - len(rows) * calls_each
        evaluator.repeat_unsteered([trial for row in whole for trial in row.values()], spare)
        return Report.of(evaluator, experiment.judge, whole, ["learned"])


def _objection(report: Report, reward: Reward | None) -> str | None:
    """Why the learned policy is not shown to be better, if it is not."""
    start, learned = report.boards["start"], report.boards["learned"]
    if fresh := {name: learned.limits[name] for name in learned.broken if name not in start.broken}:
        return f"the learned one {breaches(replace(learned, limits=fresh))}"
    both = zip(report.trials["start"], report.trials["learned"], strict=True)
    pairs = [pair for pair in both if all(map(counts, pair))]
    if not pairs:
        return UNREAD
    sides = zip(*pairs, strict=True)
    before, after = (reward(side) if reward else list(map(outcome, side)) for side in sides)
    by_message = defaultdict(list)
    for (trial, _), old, new in zip(pairs, before, after, strict=True):
        by_message[trial.sample].append(new - old)
    differences = list(map(fmean, by_message.values()))
    if fmean(differences) <= 0:
        return f"the learned one did no better on {len(differences)} unseen messages"
    if is_gain(differences) or not pairs[0][0].sample.text:
        return None
    return (
        f"too few messages to tell. The learned one did better on {len(differences)} unseen "
        f"messages, but it takes about {pairs_needed(differences)} to rule out luck, so give a "
        "larger budget or more messages"
    )
