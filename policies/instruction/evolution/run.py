"""`evolve`: searches for the instruction that steers one bot best, and checks it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steerer.backend import BaseBackend
from steerer.errors import InputError, needs_extra
from steerer.evaluation.bot import Bot
from steerer.evaluation.learning import HELD_OUT, Split
from steerer.evaluation.lesson import Learned, Lesson, Task
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.run import Names, RunSettings, read_task
from steerer.evaluation.samples import Sample, Source
from steerer.evaluation.trials import Bench
from steerer.guards.safety import resolve_safety
from steerer.guards.tact import resolve_tact
from steerer.policies.instruction.evolution.loop import Generation, Method, search
from steerer.policies.instruction.evolution.phrases import Phrases
from steerer.policies.instruction.evolution.racing import RacingMethod
from steerer.policies.instruction.file import PolicyFile, policy_file, read_policy
from steerer.policies.instruction.policy import Instruction, InstructionPolicy, entries_of
from steerer.protocols import Request
from steerer.reply import Completion
from steerer.resolve import (
    DEFAULT_BACKEND,
    BackendLike,
    PolicyLike,
    resolve_backend,
    resolve_policy,
)
from steerer.tables import PathLike

PAPER_SEED = Instruction("Write a text that expresses {condition}", "before")
CALLS_A_CONDITION = 150
LEAST_BUDGET, LEAST_A_CONDITION = 60, 20


@dataclass(frozen=True)
class Evolution(Learned):
    """A finished search."""

    policy: InstructionPolicy
    lineage: list[Generation]


def evolve(
    backend: BackendLike = DEFAULT_BACKEND,
    *,
    emotion: Names = None,
    topic: Names = None,
    condition: Names = None,
    out: PathLike | None = None,
    policy: PolicyLike | None = None,
    messages: Source | None = None,
    request: PathLike | Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    judge: object = None,
    tact: object = True,
    safety: object = False,
    method: str = "racing",
    gentle: bool = False,
    proposer: BackendLike | None = None,
    free_text: bool = False,
    iterations: int = 10,
    budget: int | None = None,
    **run: Any,
) -> Evolution:
    """Search from `policy` within `budget` calls, and add the result to the file `out`.

    By default the search starts from what `out` holds, else from the bundled policy (the paper's
    method: from its seed template). `run` holds the other keywords of `RunSettings`.
    """
    if method not in ("racing", "paper"):
        raise InputError("the method is racing or paper")
    if gentle and (method == "paper" or free_text):
        raise InputError("gentle goes with neither the paper's method nor free text")
    conditions, judges = read_task(emotion, topic, condition, judge)
    if len({bool(c.topic) for c in conditions}) != 1:
        raise InputError("give what to evolve for: emotions and tones, or else topics")
    saved = read_policy(out) if out is not None and Path(out).exists() else None
    if policy is None:
        usual = "general" if gentle else out if saved and out else "instruction"
        policy = PAPER_SEED if method == "paper" or free_text else usual
    policy_for, seed = resolve_policy(policy), run.get("seed", 0)
    split = _free_text(len(conditions)) if free_text else Split.of(messages, seed)
    guards = resolve_tact(False if free_text else tact), resolve_safety(safety, None, None)
    bot = Bot(backend, request, options)
    starts = entries_of(policy_for(bot.backend), conditions)

    least, usual_budget = max(LEAST_BUDGET, LEAST_A_CONDITION * len(conditions)), CALLS_A_CONDITION
    usual_budget *= len(conditions)
    if method == "paper":
        with needs_extra("local", "The paper's method"):
            from steerer.policies.instruction.evolution import paper
        template = paper.template_of(starts.values())
        least = math.ceil(paper.cost(template, conditions, split.search) / (1 - HELD_OUT))
        usual_budget = least * iterations * 2
    budget = usual_budget if budget is None else budget
    identity = [method, gentle, iterations, list(starts.items())]
    task = Task(bot, conditions, judges, split, *guards)
    with Lesson.open("evolve", identity, task, least, RunSettings(budget=budget, **run)) as lesson:
        bench, samples = lesson.bench, lesson.samples
        searcher: Method[Any]
        if method == "paper":
            searcher = paper.PaperMethod(bench, conditions, samples, template, iterations)
        else:
            propose = None if proposer is None else _asker(bench, resolve_backend(proposer))
            phrased = [] if gentle or free_text else conditions
            phrases = Phrases(phrased, judges, propose or _asker(bench, bot.backend))
            searcher = RacingMethod(
                bench, starts, samples, lesson.calls, phrases, gentle=gentle, propose=propose
            )
        lineage = search(
            searcher,
            lambda: bench.rollouts.asked,
            lambda best: lesson.bar.set_postfix_str(f"best {best.score:.2f}: {best.edit}"),
        )

        found = {c: searcher.entry(c) for c in conditions}
        start, learned = (InstructionPolicy(policy_file(e)) for e in (starts, found))
        checked = lesson.check(start, learned)
        entries = {
            c: entry.model_copy(update={"record": checked.record(method)})
            for c, entry in (found if checked.improved else starts).items()
        }
        file = policy_file(entries, saved or PolicyFile())
        result = Evolution(checked.objection, checked.held_out, InstructionPolicy(file), lineage)
        file.save(lesson.folder / "policy.json")
        lesson.report("evolve.html", result)
        if out is not None:  # read again, since another run may have added to it meanwhile
            policy_file(entries, read_policy(out) if Path(out).exists() else PolicyFile()).save(out)
    return result


def _free_text(count: int) -> Split:
    """With no message, the prompt is the bot's whole input."""
    samples = [Sample([{"role": "user", "content": ""}]) for _ in range(count)]
    return Split(samples[:1], samples)


def _asker(bench: Bench, backend: BaseBackend) -> Callable[[str], str]:
    """Ask a model for wordings, from the same budget. A failed call suggests nothing."""
    shared = bench.rollouts
    rollouts = Rollouts(backend, shared.ledger, budget=shared.budget, seed=shared.seed)
    options = {"max_tokens": 96} if backend.local else {}

    def ask(text: str) -> str:
        (answer,) = rollouts.batch([Request([{"role": "user", "content": text}], options=options)])
        return answer.text if isinstance(answer, Completion) else ""

    return ask
