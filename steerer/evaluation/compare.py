"""`evaluate`: compares policies on the user's own bot."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from steerer.evaluation.experiment import TEST_EMOTIONS, Experiment, Names
from steerer.evaluation.report import Report
from steerer.evaluation.samples import Sample, bundled_samples, read_samples
from steerer.evaluation.trials import Trial
from steerer.registry import resolve_policy
from steerer.settings import DEFAULT_BACKEND
from steerer.types.errors import BackendError, InputError, needs_extra
from steerer.types.protocols import BackendLike, Policy, PolicyLike
from steerer.utils.specs import parse_spec

if TYPE_CHECKING:
    from steerer.evaluation.extras import Measure

BASELINES = ("plain", "human-0", "human-1")
EXTRAS = "hostility[:MODEL], second-opinion[:MODEL], perplexity[:MODEL], coherence[:MODEL]"
BUNDLED_COUNT = 42
BUNDLED_QUESTIONS = 24
LEAST_MESSAGES = 6


def evaluate(
    backend: BackendLike = DEFAULT_BACKEND,
    *,
    emotion: Names = None,
    topic: Names = None,
    condition: Names = None,
    policy: PolicyLike | Iterable[PolicyLike] | Mapping[str, PolicyLike] | None = None,
    baselines: bool = True,
    count: int | None = None,
    questions: int | None = None,
    extra: Iterable[str] = (),
    **settings: Any,
) -> Report:
    """Measure each policy beside no prompt and the baselines, on the same messages.

    The conditions take turns over `count` messages, and over `questions` with known answers.
    `settings` are the fields of `Settings` and `RunSettings`, and hold for every policy. The report
    is also saved in the run's folder.
    """
    emotion = emotion if emotion or topic or condition else TEST_EMOTIONS
    experiment = Experiment(backend, emotion, topic, condition, **settings)
    conditions, run, served = experiment.conditions, experiment.run, experiment.settings
    if not conditions:
        raise InputError("there is no condition to measure")
    named = {name: name for name in ("none", *(BASELINES if baselines else ()))}
    named |= _named(policy or ([] if served.template else "instruction"))
    makers = {name: resolve_policy(own) for name, own in named.items()}
    if served.template:
        makers["template"] = resolve_policy(None, served.template, served.place)
    bundled = run.messages is None
    pool = bundled_samples("report") if bundled else read_samples(run.messages)
    random.Random(run.seed).shuffle(pool)
    if bundled and count is None:
        count = max(BUNDLED_COUNT, len(conditions))
    calls_each = 1 + (len(makers) - 1) * served.attempts
    samples = _choose(pool, count, questions, bundled, calls_each, run.budget)
    measures = [_measure(name) for name in ([extra] if isinstance(extra, str) else extra)]

    policies = {name: make(experiment.bot.backend.model) for name, make in makers.items()}
    cases = list(zip(samples, cycle(conditions)))
    trials = {name: [Trial(own, c, s) for s, c in cases] for name, own in policies.items()}
    identity = [list(policies), list(map(str, conditions)), len(samples)]
    with experiment.start("eval", identity, pool, len(samples) * calls_each) as (evaluator, bar):
        # Message by message, so that a run cut short has treated all policies alike.
        everything = evaluator.run([t for row in zip(*trials.values(), strict=True) for t in row])
        bar.close()
        if not any(trial.reply for trial in everything):
            raise BackendError(f"every call failed: {everything[0].error}")
        for measure in measures:
            measure([trial for trial in everything if trial.verdict])
        report = Report.of(evaluator, experiment.judge, trials)
        report.save(report.folder / "report.json")
        report.save(report.folder / "report.html")
        evaluator.rollouts.ledger.finish()
    return report


def _named(policy: Any) -> dict[str, Any]:
    if isinstance(policy, Mapping):
        return dict(policy)
    policies = [policy] if isinstance(policy, str | os.PathLike | Policy) else policy
    return {
        os.fspath(p) if isinstance(p, str | os.PathLike) else f"{type(p).__name__} {number}": p
        for number, p in enumerate(policies, 1)
    }


def _choose(
    pool: Sequence[Sample],
    count: int | None,
    questions: int | None,
    bundled: bool,
    calls_each: int,
    budget: int | None,
) -> list[Sample]:
    """The messages, then the questions, cut down in proportion if the budget needs it."""
    if min(count or 0, questions or 0) < 0:
        raise InputError("count and questions cannot be negative")
    chat = [sample for sample in pool if not sample.expected][:count]
    asks = [sample for sample in pool if sample.expected]
    if bundled or not asks:
        asks = asks or [sample for sample in bundled_samples("report") if sample.expected]
        questions = BUNDLED_QUESTIONS if questions is None else questions
    asks = asks[:questions]
    if not (total := len(chat) + len(asks)):
        raise InputError("count and questions leave no message to measure on")
    if budget is not None and budget < total * calls_each:
        if budget < (least := min(total, LEAST_MESSAGES) * calls_each):
            raise InputError(f"this comparison needs a budget of at least {least}")
        room = budget // calls_each
        asks = asks[: len(asks) * room // total]
        chat = chat[: room - len(asks)]
    return [*chat, *asks]


def _measure(spec: str) -> Measure:
    name, model = parse_spec(spec, EXTRAS, "an extra measure")
    with needs_extra("local", f"The measure {name}"):
        from steerer.evaluation import extras
    measure: Measure = getattr(extras, name.replace("-", "_"))(*filter(None, [model]))
    return measure
