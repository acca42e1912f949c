"""Table 1 of Su et al. on bots that run on two cores, with their ablations.

    python benchmarks/generator.py DATA_FOLDER [PART ...]

The warm start and the multi-task steps see the paper's training emotions and topics alone. The
generator is then adapted to the test ones, which share a run. The reward is the paper's. Replies
and checkpoints are kept in steerer-runs/generator, so a stopped run goes on.
"""

import functools
import json
import sys
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from quality import FAST, NOT_TOPICS, SMALLER, shuffled

from steerer import EMOTIONS
from steerer.evaluation import extras
from steerer.evaluation.experiment import TEST_EMOTIONS, Experiment
from steerer.evaluation.samples import read_samples
from steerer.evaluation.scoreboard import scoreboard
from steerer.evaluation.trials import Trial
from steerer.judges import TopicJudge
from steerer.learning.generator.ppo import PPO
from steerer.learning.generator.rewards import resolve_reward
from steerer.learning.generator.train import RATE
from steerer.learning.generator.trainer import Trainer
from steerer.learning.generator.warm_start import imitate
from steerer.policies.bundled import NAMED
from steerer.policies.generator.file import Header, read, save
from steerer.policies.generator.model import Generator
from steerer.policies.generator.policy import GeneratorPolicy, Writer
from steerer.policies.instruction.policy import entries_of
from steerer.types.conditions import Condition

DATA, RUN = Path(sys.argv[1]), Path("steerer-runs/generator")
GROUPS = json.loads((DATA / "topics.json").read_bytes())
SEARCH, UNSEEN = read_samples(DATA / "empathetic_train.tsv"), shuffled("empathetic_valid.tsv", DATA)
MULTI_STEPS = 15
SEEN = [emotion for emotion in EMOTIONS if emotion not in TEST_EMOTIONS]
# The paper's prompts are a dozen tokens long, and a model that is not warm never ends its turn.
COLD = Header(base="distilbert/distilgpt2", prompt_tokens=12, systems={"emotion": "", "topic": ""})

perplexity = functools.cache(extras.perplexity)


def topics(split):
    return sorted(GROUPS[split].keys() - NOT_TOPICS)


@contextmanager
def evaluator_for(name, backend, emotion=None, topic=None):
    judge = topic and TopicJudge(GROUPS)
    experiment = Experiment(backend, emotion, topic, judge=judge, tact=False, run=RUN / name)
    with experiment.start(name, None, UNSEEN, 0) as (evaluator, _):
        yield evaluator, experiment.conditions


def trained(evaluator, conditions, name, start, steps):
    """The generator `start` after each of `steps`, as files."""
    ppo, reward = PPO(Generator(*start), RATE), resolve_reward("raw", evaluator.panel)
    trainer = Trainer(
        ppo, evaluator, reward, evaluator.rollouts.ledger.folder / f"{name}.checkpoint"
    )
    for count in steps:
        if not (path := evaluator.rollouts.ledger.folder / f"{name}-{count}").exists():
            while len(trainer.curve) < count and trainer.step(conditions, SEARCH):
                print(name, len(trainer.curve), trainer.curve[-1], file=sys.stderr)
            save(path, start[0], ppo.generator.weights())
        yield count, read(path, Header)


def show(evaluator, conditions, title, policy, count):
    if isinstance(policy, tuple):
        policy = GeneratorPolicy(Writer(Generator(*policy).freeze()), NAMED["none"](None))
    evaluator.rollouts.sample = 0
    cases = zip(UNSEEN[:count], cycle(conditions))
    trials = evaluator.run([Trial(policy, condition, sample) for sample, condition in cases])
    perplexity()(trials)
    board, rewards = scoreboard(trials), resolve_reward("raw", evaluator.panel)(trials)
    spread = sorted(t.extras["perplexity"] for t in trials if t.extras)
    cells = [f"{sum(rewards) / count:.2f}", f"{spread[len(spread) // 2]:.0f}"]
    cells += [f"{board.figures['helps'].value:.2f}", f"{board.self_bleu:.2f}"]
    print(f"| {title} | {' | '.join(cells)} | {board.figures['landed'].value:.2f} |", flush=True)
    for trial in trials[:6]:
        print(f"{title}: {trial.reply.prompt!r} {trial.text!r}", file=sys.stderr)


def warm_start():
    """One for both kinds. The topics' prompt is the same but for the name, so a ninth will do."""
    if not (path := RUN / "warm").exists():
        conditions = [*map(Condition, SEEN), *(Condition(topic=t) for t in topics("train")[::9])]
        entries = entries_of(NAMED["small"](None), conditions)
        systems = {next(iter(c.parts)): entry.system for c, entry in entries.items()}
        generator = Generator(Header(base=COLD.base, systems=systems))
        imitate(generator, entries, SEARCH, 0, True)
        save(path, generator.header, generator.weights())
    return read(path, Header)


def table(name, backend, count, steps, ablate, **names):
    (kind,), warm = names, warm_start()
    seen = {kind: SEEN if kind == "emotion" else topics("train")}
    with evaluator_for(f"multi-{kind}", FAST, **seen) as (evaluator, conditions):
        ((_, multi),) = trained(evaluator, conditions, "multi", warm, [MULTI_STEPS])
    starts = {"multi-task": multi}
    if ablate:
        starts["no multi-task start"] = COLD, None
        starts["without the message"] = multi[0].model_copy(update={"blind": True}), multi[1]
    print(f"\n{name}\n| Prompt | Reward | Median perplexity | Helps | Self-BLEU-2 | Landed |")
    with evaluator_for(name, backend, **names) as (evaluator, conditions):
        for baseline in ("none", "human-0", "human-1"):
            show(evaluator, conditions, baseline, NAMED[baseline](None), count)
        show(evaluator, conditions, "warm start alone", warm, count)
        for title, first in starts.items():
            for step, generator in trained(evaluator, conditions, title, first, steps):
                show(evaluator, conditions, f"{title}, {step} steps", generator, count)


SMALL = f"onnx:{SMALLER}", 48, [0, 10], True
PARTS = {
    "emotions": lambda: table("emotions", FAST, 90, [0, 10, 40], False, emotion=TEST_EMOTIONS),
    "topics": lambda: table("topics", FAST, 66, [0, 10, 20], False, topic=topics("test")),
    "few-emotions": lambda: table("few-emotions", *SMALL, emotion=TEST_EMOTIONS[:3]),
    "few-topics": lambda: table("few-topics", *SMALL, topic=["birds", "office", "school"]),
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part]()
