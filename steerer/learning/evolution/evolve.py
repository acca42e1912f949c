"""`evolve`: searches for the instruction that steers one bot best, and checks it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.evaluation.experiment import Experiment, Names
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.samples import Sample
from steerer.evaluation.trials import Evaluator
from steerer.learning.evolution.loop import Generation, Method, search
from steerer.learning.evolution.openings import bundled_openings, in_voice, working_prefill
from steerer.learning.evolution.phrases import Phrases
from steerer.learning.evolution.racing import RacingMethod
from steerer.learning.learning_run import Learned, LearningRun
from steerer.learning.split import HELD_OUT, Split
from steerer.policies.instruction.file import Entry, PolicyFile, policy_file, read_policy
from steerer.policies.instruction.policy import Instruction, InstructionPolicy, entries_of
from steerer.registry import resolve_backend, resolve_policy
from steerer.settings import DEFAULT_BACKEND, PREFILL
from steerer.types.conditions import Condition
from steerer.types.errors import InputError, needs_extra
from steerer.types.messages import split_system
from steerer.types.protocols import BackendLike, PolicyLike
from steerer.types.reply import Completion
from steerer.types.request import Request
from steerer.utils.files import PathLike, check_writable
from steerer.utils.model_names import thinks
from steerer.utils.text import without_thoughts

PAPER_SEED = Instruction("Write a text that expresses {condition}", "before")
CALLS_A_CONDITION, USUAL_BUDGET = 150, 400
LEAST_BUDGET, LEAST_A_CONDITION = 60, 20


@dataclass(frozen=True)
class Evolution(Learned):
    """A finished search."""

    policy: InstructionPolicy
    lineage: list[Generation]
    prefill: str | None = None
    """The setting that the search found to work with this bot, and used."""

    @property
    def conclusion(self) -> list[str]:
        """What to use, and how to serve it."""
        advice = f"The bot continues a begun reply: serve it with --prefill {self.prefill}."
        return super().conclusion + [advice] * bool(self.prefill)


def evolve(
    backend: BackendLike = DEFAULT_BACKEND,
    *,
    emotion: Names = None,
    topic: Names = None,
    condition: Names = None,
    out: PathLike | None = None,
    policy: PolicyLike | None = None,
    method: str = "racing",
    gentle: bool = False,
    proposer: BackendLike | None = None,
    free_text: bool = False,
    iterations: int = 10,
    **settings: Any,
) -> Evolution:
    """Search from `policy` within `budget` calls, and add the result to the file `out`.

    By default the search starts from what `out` holds, else from the bundled policy (the paper's
    method: from its seed template). `settings` are the fields of `Settings` and `RunSettings`.
    """
    if method not in ("racing", "paper"):
        raise InputError("the method is racing or paper")
    if gentle and (method == "paper" or free_text):
        raise InputError("gentle goes with neither the paper's method nor free text")
    if free_text:
        settings["tact"] = False
    if (free_text or method == "paper") and not (topic or condition or settings.get("judge")):
        settings["judge"] = "emotion"  # the paper's kind of judge, which reads no message
    if out is not None:
        check_writable(out)
    experiment = Experiment(backend, emotion, topic, condition, apart=True, **settings)
    conditions, served, run = experiment.conditions, experiment.settings, experiment.run
    if not conditions:
        raise InputError("give what to evolve for: emotions, topics or tones")
    saved = read_policy(out) if out is not None and Path(out).exists() else None
    if policy is None:
        usual = "general" if gentle else out if saved and out else "instruction"
        policy = PAPER_SEED if method == "paper" or free_text else usual
    policy_for = resolve_policy(policy, served.template, served.place or "before")
    bot = experiment.bot
    split = _free_text(len(conditions)) if free_text else Split.of(run.messages, run.seed, bot)
    starts = entries_of(policy_for(bot.backend.model), conditions)

    least = max(LEAST_BUDGET, LEAST_A_CONDITION * len(conditions))
    usual_budget = max(USUAL_BUDGET, CALLS_A_CONDITION * len(conditions))
    usual_budget *= served.attempts * experiment.calls_a_reply
    if method == "paper":
        with needs_extra("local", "The paper's method"):
            from steerer.learning.evolution import paper
        template = paper.template_of(starts.values())
        least = math.ceil(paper.cost(template, conditions, split.search) / (1 - HELD_OUT))
        usual_budget = least * max(iterations * 2, served.attempts)
    if run.budget is None:
        experiment.run = replace(run, budget=usual_budget)
    identity = [method, gentle, iterations, list(starts.items())]
    with LearningRun.open("evolve", identity, experiment, split, least) as learning:
        evaluator, samples = learning.evaluator, learning.samples
        opens = method == "racing" and not (gentle or free_text)
        prefill = None
        if opens and served.prefill is None and bot.backend.name.startswith("openai:"):
            prefill = None if thinks(bot.backend.model) else working_prefill(evaluator.rollouts)
            experiment.turn = replace(experiment.turn, prefill=PREFILL[prefill or "off"])
            evaluator.turn = replace(evaluator.turn, prefill=experiment.turn.prefill)
        found: dict[Condition, Entry] = {}
        lineage: list[Generation] = []
        # Topics take other forms of prompt than feelings do, so each family has its own search.
        families = ([c for c in conditions if bool(c.topic) == topics] for topics in (False, True))
        for family in filter(None, families):
            searcher: Method[Any]
            if method == "paper":
                searcher = paper.PaperMethod(evaluator, family, samples, template, iterations)
            else:
                propose = None if proposer is None else _asker(evaluator, resolve_backend(proposer))
                phrased = [] if gentle or free_text else family
                phrases = Phrases(
                    phrased, experiment.panel, propose or _asker(evaluator, bot.backend)
                )
                until = learning.calls * (len(found) + len(family)) // len(conditions)
                own = {condition: starts[condition] for condition in family}
                sets = _openings(own, split_system(bot.preamble)[0], propose) if opens else {}
                searcher = RacingMethod(
                    evaluator, own, samples, until, phrases, sets, gentle=gentle, propose=propose
                )
            lineage += search(
                searcher,
                lambda: evaluator.rollouts.asked,
                lambda best: learning.bar.set_postfix_str(f"best {best.score:.2f}: {best.edit}"),
            )
            found |= {condition: searcher.entry(condition) for condition in family}

        start, learned = (InstructionPolicy(policy_file(e)) for e in (starts, found))
        checked = learning.check(start, learned)
        entries = {
            c: entry.model_copy(update={"record": checked.record(method)})
            for c, entry in (found if checked.improved else starts).items()
        }
        file = policy_file(entries, saved or PolicyFile())
        policy = InstructionPolicy(file)
        result = Evolution(checked.objection, checked.held_out, policy, lineage, prefill)
        file.save(learning.folder / "policy.json")
        learning.report("evolve", result)
        learned.files[0].save(learning.folder / "candidate.json")
        if out is not None:
            _add(entries, out, replacing=checked.improved)
    return result


def _openings(
    starts: dict[Condition, Entry], persona: str, propose: Callable[[str], str] | None
) -> dict[str, dict[Condition, Entry]]:
    """The sets of openings that differ from the start, by name."""
    bundled = {condition: entry for condition in starts if (entry := bundled_openings(condition))}
    sets = {"the bundled": bundled}
    if propose and persona:
        feelings = {c: entry for c, entry in bundled.items() if c.emotion}
        sets["the persona's"] = {c: in_voice(e, c, persona, propose) for c, e in feelings.items()}
    return {name: own for name, own in sets.items() if any(own[c] != starts[c] for c in own)}


def _add(entries: dict[Condition, Entry], out: PathLike, *, replacing: bool) -> None:
    """The file is read again, since another run may have learned something meanwhile."""
    file = read_policy(out) if Path(out).exists() else PolicyFile()
    new = {condition: e for condition, e in entries.items() if replacing or not file.has(condition)}
    policy_file(new, file).save(out)


def _free_text(count: int) -> Split:
    """With no message, the prompt is the bot's whole input."""
    samples = [Sample([{"role": "user", "content": ""}]) for _ in range(count)]
    return Split(samples[:1], samples)


def _asker(evaluator: Evaluator, backend: BaseBackend) -> Callable[[str], str]:
    """Ask a model for wordings, from the same budget. A failed call suggests nothing."""
    shared = evaluator.rollouts
    rollouts = Rollouts(backend, shared.ledger, seed=shared.seed)
    options = {"max_tokens": 128} if backend.local else {}

    def ask(text: str) -> str:
        (answer,) = rollouts.batch([Request([{"role": "user", "content": text}], options=options)])
        return without_thoughts(answer.text) if isinstance(answer, Completion) else ""

    return ask
