"""`evaluate`: compares policies on the user's own bot."""

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from steerer.evaluation.conversations import TURNS, bundled_scripts, converse
from steerer.evaluation.experiment import TEST_EMOTIONS, Experiment, Names
from steerer.evaluation.report import Report
from steerer.evaluation.samples import Sample, bundled_samples, interleaved, read_samples
from steerer.evaluation.trials import rows_for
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
LEAST_SPARE = 24
"""Calls that may go to second unsteered replies, however few the messages."""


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
    conversations: int | None = None,
    extra: Iterable[str] = (),
    **settings: Any,
) -> Report:
    """Measure each policy beside no prompt and the baselines, on the same messages.

    The conditions take turns over `count` messages, `questions` with known answers, and ten-turn
    `conversations`.
    `settings` are the fields of `Settings` and `RunSettings`, and hold for every policy. The report
    is also saved in the run's folder.
    """
    emotion = emotion if emotion or topic or condition else TEST_EMOTIONS
    experiment = Experiment(backend, emotion, topic, condition, **settings)
    conditions, run, served = experiment.conditions, experiment.run, experiment.settings
    if not conditions:
        raise InputError("there is no condition to measure")
    named = {name: name for name in ("none", *(BASELINES if baselines else ()))}
    named |= (tested := _named(policy or ([] if served.template else "instruction")))
    makers = {name: resolve_policy(own) for name, own in named.items()}
    if served.template:
        makers["template"] = tested["template"] = resolve_policy(
            None, served.template, served.place
        )
    bundled = run.messages is None
    own = [] if bundled else read_samples(run.messages)
    if conversations is None:
        conversations = int(bundled and count is None and run.budget is None)
    scripts = list(zip(bundled_scripts(conversations), cycle(conditions)))
    measures = [_measure(name) for name in ([extra] if isinstance(extra, str) else extra)]

    # The shop's requests need its system prompt, in whose place the user's own would stand.
    ours = bundled_samples("report", shop=not experiment.bot.preamble)
    for pool in (own, ours):
        random.Random(run.seed).shuffle(pool)
    if bundled and count is None:
        count = max(BUNDLED_COUNT, len(conditions))
    calls_each = (1 + (len(makers) - 1) * served.attempts) * experiment.calls_a_reply
    talking = len(scripts) * TURNS * calls_each
    budget = run.budget and run.budget - talking
    samples = _choose(own, ours, count, questions, calls_each, budget)
    calls = len(samples) * calls_each + talking
    spare = max(len(samples), LEAST_SPARE)
    if run.budget is not None:
        spare = min(spare, run.budget - calls)

    policies = {name: make(experiment.bot.backend.model) for name, make in makers.items()}
    rows = rows_for(policies, zip(samples, cycle(conditions)))
    identity = [list(policies), list(map(str, conditions)), len(samples)]
    with experiment.start("eval", identity, own or ours, calls + spare) as (evaluator, bar):
        # Message by message, so that a run cut short has treated all policies alike.
        everything = evaluator.run([trial for row in rows for trial in row.values()])
        if not any(trial.reply for trial in everything):
            raise BackendError(f"every call failed: {everything[0].error}")
        talks = converse(evaluator, policies, scripts)
        evaluator.repeat_unsteered(everything, spare)
        bar.total = bar.n
        bar.close()
        for measure in measures:
            measure([trial for trial in everything if trial.verdict])
        report = Report.of(evaluator, experiment.judge, rows, list(tested), talks)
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
    own: Sequence[Sample],
    ours: Sequence[Sample],
    count: int | None,
    questions: int | None,
    calls_each: int,
    budget: int | None,
) -> list[Sample]:
    """Messages and questions, cut down in proportion if the budget needs it."""
    if min(count or 0, questions or 0) < 0:
        raise InputError("count and questions cannot be negative")
    chat = [sample for sample in own or ours if not sample.expected][:count]
    if not (asks := [sample for sample in own if sample.expected]):
        asks = [sample for sample in ours if sample.expected]
        questions = BUNDLED_QUESTIONS if questions is None else questions
    if not (samples := interleaved(chat, asks[:questions])):
        raise InputError("count and questions leave no message to measure on")
    if budget is None:
        return samples
    calls_each += 1  # for a second unsteered reply, should a side condition need one
    if budget < (least := min(len(samples), LEAST_MESSAGES) * calls_each):
        raise InputError(
            f"this comparison needs a budget of at least {least}, besides conversations"
        )
    return samples[: budget // calls_each]


def _measure(spec: str) -> Measure:
    name, model = parse_spec(spec, EXTRAS, "an extra measure")
    with needs_extra("local", f"The measure {name}"):
        from steerer.evaluation import extras
    measure: Measure = getattr(extras, name.replace("-", "_"))(*filter(None, [model]))
    return measure
