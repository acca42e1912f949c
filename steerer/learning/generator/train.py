"""`train`: teaches a prompt generator to steer one bot, and checks it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from steerer.evaluation.experiment import Experiment, Names
from steerer.evaluation.ledger import digest
from steerer.learning.generator.rewards import resolve_reward, scoreboard
from steerer.learning.learning_run import Learned, LearningRun
from steerer.learning.split import HELD_OUT, Split
from steerer.policies.bundled import GENERATOR, bundled_for
from steerer.policies.instruction.file import Entry
from steerer.policies.instruction.policy import entries_of
from steerer.registry import resolve_policy
from steerer.settings import DEFAULT_BACKEND
from steerer.types.conditions import Condition
from steerer.types.errors import InputError, needs_extra
from steerer.types.protocols import BackendLike, Policy, PolicyLike
from steerer.utils.files import PathLike, check_writable, holds_tensors

if TYPE_CHECKING:
    from steerer.policies.generator.file import Header, Weights

USUAL_BUDGET = 1000
RATE = 3e-4


@dataclass(frozen=True)
class Training(Learned):
    """A finished training. `curve` has each step's calls, reward, landed share and PPO figures."""

    policy: Policy
    curve: list[dict[str, float]]


def train(
    backend: BackendLike = DEFAULT_BACKEND,
    *,
    emotion: Names = None,
    topic: Names = None,
    condition: Names = None,
    out: PathLike | None = None,
    policy: PathLike | None = None,
    base: PathLike | None = None,
    warm_start: PolicyLike | None = None,
    blind: bool = False,
    reward: object = "scoreboard",
    rate: float = RATE,
    budget: int = USUAL_BUDGET,
    **settings: Any,
) -> Training:
    """Train a generator within `budget` calls, and save it as the file `out`.

    It adapts the generator `policy`, else the one in `out`, else the bundled one; or it starts
    anew from the model `base`. `settings` are the fields of `Settings` and `RunSettings`; a
    `template` among them is the warm start.
    """
    with needs_extra("local", "Training a generator"):
        from steerer.learning.generator.ppo import PPO
        from steerer.learning.generator.trainer import CALLS_A_STEP, Trainer
        from steerer.learning.generator.warm_start import check_teachable, imitate
        from steerer.policies.generator.file import save
        from steerer.policies.generator.model import Generator
        from steerer.policies.generator.policy import GeneratorPolicy, Writer

    experiment = Experiment(
        backend, emotion, topic, condition, apart=True, budget=budget, **settings
    )
    conditions, served, run = experiment.conditions, experiment.settings, experiment.run
    if not conditions:
        raise InputError("give what to train for: emotions, topics or tones")
    if not 0 < rate < 1:
        raise InputError("the rate must be between 0 and 1")
    rewarded = resolve_reward(reward, experiment.panel)
    if out is not None:
        check_writable(out)
    header, weights = _start(out, policy, base)
    teacher = served.template or warm_start or ("none" if base is None else "small")
    teacher_for = resolve_policy(teacher, served.template, served.place or "before")
    bot = experiment.bot
    split = Split.of(run.messages, run.seed, bot)
    taught = {} if teacher == "none" else entries_of(teacher_for(bot.backend.model), conditions)
    header = _extended(header, conditions, taught, blind)
    generator = Generator(header, weights, run.seed)
    check_teachable(generator, taught)

    fingerprint = [tensor.double().sum().item() for tensor in (weights or {}).values()]
    named = reward if isinstance(reward, str) else getattr(reward, "__qualname__", "function")
    identity = [header, fingerprint, conditions, list(taught.values()), named, rate]
    least = math.ceil(2 * CALLS_A_STEP / (1 - HELD_OUT))
    with LearningRun.open("train", identity, experiment, split, least) as learning:
        samples = learning.samples
        if rewarded is not scoreboard:  # only the scoreboard knows of right answers
            samples = [sample for sample in samples if not sample.expected] or samples
        own = digest([identity, bot.describe(), experiment.judge, run.seed, split.search])
        checkpoint = learning.folder / f"checkpoint-{own[:8]}.safetensors"
        if taught and not checkpoint.exists():
            imitate(generator, taught, learning.samples, run.seed, run.progress)
        trainer = Trainer(ppo := PPO(generator, rate), learning.evaluator, rewarded, checkpoint)
        trainer.save()
        learning.bar.update(CALLS_A_STEP * len(trainer.curve))
        while len(trainer.curve) < learning.calls // CALLS_A_STEP and trainer.step(
            conditions, samples
        ):
            learning.bar.set_postfix_str(
                "reward {reward:.2f}, KL {kl:.2f}".format(**trainer.curve[-1])
            )

        # Half floats are what is saved, so they are what is checked.
        both = [{n: t.half() for n, t in w.items()} for w in (ppo.start, generator.weights())]
        start, learned = (
            GeneratorPolicy(Writer(Generator(header, w).freeze()), bundled_for(bot.backend.model))
            for w in both
        )
        checked = learning.check(start, learned, None if rewarded is scoreboard else rewarded)
        kept = learned if checked.improved else start
        result = Training(checked.objection, checked.held_out, kept, trainer.curve)
        header = header.model_copy(update={"record": checked.record("ppo")})
        learning.report("train", result)
        save(learning.folder / "generator.safetensors", header, both[checked.improved])
        # With no gain, what `out` holds by now stays: another run may have learned it.
        if out is not None and (checked.improved or not os.path.exists(out)):
            save(out, header, both[checked.improved])
    return result


def _start(
    out: PathLike | None, policy: PathLike | None, base: PathLike | None
) -> tuple[Header, Weights | None]:
    """The generator to start from. Nothing that `out` holds may be lost by starting elsewhere."""
    with needs_extra("local", "Training a generator"):
        from steerer.policies.generator.file import Header, read

    if policy is not None and base is not None:
        raise InputError("give a policy to adapt or a base to start anew from, not both")
    if out is not None and os.path.exists(out):
        if not holds_tensors(out):
            raise InputError(f"{out} exists and is no generator: give another file as out")
        if base is not None or os.path.realpath(policy or out) != os.path.realpath(out):
            raise InputError(f"{out} holds a generator, which starting elsewhere would replace")
        policy = out
    if base is not None:
        return Header(base=os.path.abspath(base) if os.path.isdir(base) else str(base)), None
    path = GENERATOR if policy in (None, "generator") else policy
    if path is None or not holds_tensors(path):
        raise InputError(f"{path} is no generator; to learn from an instruction, use warm start")
    return read(path, Header)


def _extended(
    header: Header, conditions: list[Condition], taught: Mapping[Condition, Entry], blind: bool
) -> Header:
    """`header`, serving `conditions` too. Each kind takes the warm start's system text."""
    systems = {next(iter(c.parts)): "" for c in conditions} | header.systems
    systems |= {next(iter(c.parts)): entry.system for c, entry in taught.items()}
    tones = tuple(sorted({*header.tones, *(c.tone.casefold() for c in conditions if c.tone)}))
    changes = {"systems": systems, "tones": tones, "blind": blind or header.blind}
    if any(turn.openings for entry in taught.values() for turn in entry.turns):
        changes["prompt_tokens"] = max(header.prompt_tokens, 64)  # room to dictate them
    return header.model_copy(update=changes)
