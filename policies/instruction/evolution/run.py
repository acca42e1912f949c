"""`evolve`: searches for the instruction that steers one bot best, and checks it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from steerer.backend import BaseBackend
from steerer.conditions import Condition
from steerer.errors import InputError, PolicyError, needs_extra
from steerer.evaluation.bot import Bot
from steerer.evaluation.learning import HELD_OUT, Split, check, check_calls, objection
from steerer.evaluation.pages import render
from steerer.evaluation.report import Report
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.run import Names, RunSettings, read_task
from steerer.evaluation.samples import Sample, Source
from steerer.evaluation.trials import Bench
from steerer.files import write_text
from steerer.guards.safety import resolve_safety
from steerer.guards.tact import resolve_tact
from steerer.policies.instruction.evolution.loop import Generation, Method, search
from steerer.policies.instruction.evolution.phrases import Phrases
from steerer.policies.instruction.evolution.racing import RacingMethod
from steerer.policies.instruction.file import Entry, PolicyFile, policy_file, read_policy
from steerer.policies.instruction.policy import Instruction, InstructionPolicy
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
from steerer.turn import Turn

PAPER_SEED = Instruction("Write a text that expresses {condition}", "before")
CALLS_A_CONDITION = 150
LEAST_BUDGET, LEAST_A_CONDITION = 60, 20


@dataclass(frozen=True)
class Evolution:
    """A finished search. If `objection` is set, `policy` is the starting one, for that reason."""

    policy: InstructionPolicy
    objection: str | None
    lineage: list[Generation]
    held_out: Report

    @property
    def improved(self) -> bool:
        """Whether the search beat the starting policy on messages that it never saw."""
        return self.objection is None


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
    tactful, checker = resolve_tact(tact), resolve_safety(safety, None, None)
    bot = Bot(backend, request, options)
    starts = _entries(policy_for(bot.backend), conditions)

    least, usual_budget = max(LEAST_BUDGET, LEAST_A_CONDITION * len(conditions)), CALLS_A_CONDITION
    usual_budget *= len(conditions)
    if method == "paper":
        with needs_extra("local", "The paper's method"):
            from steerer.policies.instruction.evolution import paper
        template = paper.template_of(starts.values())
        least = math.ceil(paper.cost(template, conditions, split.search) / (1 - HELD_OUT))
        usual_budget = least * iterations * 2
    budget = usual_budget if budget is None else budget
    if budget < least:
        raise InputError(
            f"a budget of {budget} is too small to compare anything: the least is {least}"
        )
    calls = budget - check_calls(budget)
    if tactful and not free_text:
        split = split.tactful(tactful, budget)

    settings = RunSettings(budget=budget, **run)
    identity = [method, gentle, iterations, budget, judges.name, list(starts.items())]
    with settings.start("evolve", identity, bot, judges, split.search, budget) as (bench, bar):
        rollouts, bench.safety = bench.rollouts, checker
        rollouts.budget = calls  # whatever retries and stops have cost, the check keeps its share
        searcher: Method[Any]
        if method == "paper":
            searcher = paper.PaperMethod(bench, conditions, split.search, template, iterations)
        else:
            propose = None if proposer is None else _asker(bench, resolve_backend(proposer))
            phrased = [] if gentle or free_text else conditions
            phrases = Phrases(phrased, judges, propose or _asker(bench, bot.backend))
            searcher = RacingMethod(
                bench, starts, split.search, calls, phrases, gentle=gentle, propose=propose
            )
        lineage = search(
            searcher,
            lambda: rollouts.asked,
            lambda best: bar.set_postfix_str(f"best {best.score:.2f}: {best.edit}"),
        )

        rollouts.budget = budget
        found = {c: searcher.entry(c) for c in conditions}
        start, learned = (Turn(InstructionPolicy(policy_file(e))) for e in (starts, found))
        report = check(bench, start, learned, conditions, split.held_out, budget - calls)
        reason = objection(report)
        record = _record(report, method, reason)
        entries = {
            c: entry.model_copy(update={"record": record})
            for c, entry in (starts if reason else found).items()
        }
        file = policy_file(entries, saved or PolicyFile())
        result = Evolution(InstructionPolicy(file), reason, lineage, report)
        file.save(report.folder / "policy.json")
        report.save(report.folder / "report.json")
        page = render("evolve.html", result=result, report=report, entries=entries)
        write_text(report.folder / "report.html", page, private=True)
        if out is not None:  # read again, since another run may have added to it meanwhile
            policy_file(entries, read_policy(out) if Path(out).exists() else PolicyFile()).save(out)
        rollouts.ledger.finish()
    return result


def _free_text(count: int) -> Split:
    """With no message, the prompt is the bot's whole input."""
    samples = [Sample([{"role": "user", "content": ""}]) for _ in range(count)]
    return Split(samples[:1], samples)


def _entries(policy: object, conditions: Sequence[Condition]) -> dict[Condition, Entry]:
    entries = {
        condition: policy.entry(condition)
        for condition in conditions
        if isinstance(policy, Instruction | InstructionPolicy)
    }
    if not entries or None in entries.values():
        raise PolicyError("a search starts from an instruction: a template, a file, or 'plain'")
    return {condition: entry for condition, entry in entries.items() if entry}


def _asker(bench: Bench, backend: BaseBackend) -> Callable[[str], str]:
    """Ask a model for wordings, from the same budget. A failed call suggests nothing."""
    shared = bench.rollouts
    rollouts = Rollouts(backend, shared.ledger, budget=shared.budget, seed=shared.seed)
    options = {"max_tokens": 96} if backend.local else {}

    def ask(text: str) -> str:
        (answer,) = rollouts.batch([Request([{"role": "user", "content": text}], options=options)])
        return answer.text if isinstance(answer, Completion) else ""

    return ask


def _record(report: Report, method: str, reason: str | None) -> dict[str, Any]:
    """How the entry was made: figures and names only, nothing of the messages."""
    shown = ("landed", "answers_kept", "both_at_once", "leaks")
    held_out = {
        policy: {
            name: "{value:.2f} of {n}".format(**asdict(figure))
            for name, figure in report.boards[policy].figures.items()
            if name in shown
        }
        for policy in ("start", "learned")
    }
    run = {name: getattr(report, name) for name in ("backend", "judge", "seed", "calls")}
    return run | {"method": method, "kept": "start" if reason else "learned", "held_out": held_out}
