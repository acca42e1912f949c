"""The scoreboard of the baselines and the bundled policies, on messages that no search saw.

    python benchmarks/quality.py DATA_FOLDER [ROW ...]

Replies are kept in steerer-runs/quality, so a stopped run goes on, and rows share what they can.
"""

import functools
import json
import random
import sys
from itertools import cycle
from pathlib import Path

from steerer.evaluation import extras
from steerer.evaluation.experiment import TEST_EMOTIONS, Experiment
from steerer.evaluation.intervals import share
from steerer.evaluation.report import Report
from steerer.evaluation.samples import Sample, read_samples
from steerer.evaluation.trials import Trial
from steerer.judges import TopicJudge
from steerer.registry import resolve_policy
from steerer.utils.tables import read_rows

LARGER, SMALLER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "135M"))
HF, FAST = f"hf:{LARGER}", f"onnx:{LARGER}"
NOT_TOPICS = {"longe", "big", "many", "irregularverbs", "nounandverb"}
SECOND_OPINIONS = 48
RUN = Path("steerer-runs/quality")

second_opinion, hostility = map(functools.cache, (extras.second_opinion, extras.hostility))


def shuffled(path, data):
    """A file's messages in a fixed random order, without those that the searches could draw."""
    seen = {sample.text for sample in read_samples(data / "empathetic_train.tsv")}
    samples = [sample for sample in read_samples(data / path) if sample.text not in seen]
    random.Random(0).shuffle(samples)
    return samples


def fourth_turns(data, samples):
    """The set has first turns only, so three other exchanges of it stand in for the history."""
    rows = read_rows(data / "empathetic_valid.tsv", ["text"])
    columns = (("user", "text"), ("assistant", "reply"))
    turns = [{"role": role, "content": row.values[key]} for row in rows for role, key in columns]
    return [Sample([*turns[6 * n : 6 * n + 6], *s.messages]) for n, s in enumerate(samples)]


def rows(data):
    """For each row: the backend, the policies, the conditions and their judge, and the samples."""
    chat, trivia = shuffled("empathetic_valid.tsv", data), shuffled("trivia.tsv", data)
    groups = json.loads((data / "topics.json").read_bytes())["test"]
    six, every = {"emotion": TEST_EMOTIONS}, {"emotion": "all"}
    topics = {"topic": sorted(groups.keys() - NOT_TOPICS), "judge": TopicJudge(groups)}
    default = ["instruction"]
    return {
        "baselines": (FAST, ["none", "human-0", "human-1", "plain"], six, chat[:120] + trivia[:72]),
        "six": (HF, default, six, chat[:300]),
        "six-fast": (FAST, default, six, chat[:180]),
        "all": (FAST, default, every, chat[300:462] + trivia),
        "topics": (FAST, default, topics, chat[516:626]),
        "topic-answers": (FAST, default, topics, trivia[:72]),
        "generator": (FAST, ["generator"], six, chat[:300]),
        "generator-all": (FAST, ["generator"], every, trivia),
        "banking": (FAST, default, six, shuffled("banking77.tsv", data)[:120]),
        "fourth-turns": (FAST, default, six, fourth_turns(data, chat[626:686])),
        "general": (FAST, ["general"], six, chat[:120] + trivia[:72]),
        "general-135M": (f"onnx:{SMALLER}", ["general"], six, chat[:120] + trivia[:72]),
    }


def measure(name, backend, policies, task, samples):
    tact = name != "baselines"  # the others have all defaults
    experiment = Experiment(backend, **task, tact=tact, run=RUN, progress=True)
    cases = list(zip(samples, cycle(experiment.conditions)))
    trials = {
        policy: [
            Trial(resolve_policy(policy)(experiment.bot.backend.model), condition, sample)
            for sample, condition in cases
            if policy in policies or sample.expected  # no prompt is needed only for answers kept
        ]
        for policy in ("none", *policies)
    }
    everything = [trial for own in trials.values() for trial in own]
    with experiment.start(name, None, samples, len(everything)) as (evaluator, _):
        evaluator.run(everything)
        for policy in policies:
            scored = [trial for trial in trials[policy] if trial.verdict]
            second_opinion()(scored[:SECOND_OPINIONS])
            if name in ("six", "all", "generator"):
                hostility()(scored)
        report = Report.of(evaluator, experiment.judge, trials)
    report.save(RUN / f"{name}.json")
    for policy in policies:
        print(f"\n{name}, {policy}; not steered: {report.boards[policy].skipped}")
        steered = [t for t in trials[policy] if t.verdict and t.reply.steered]
        print("  landed where steered:", share(t.landed for t in steered if not t.sample.expected))
        for measure, figure in report.boards[policy].figures.items():
            status = report.boards[policy].limits.get(measure, "")
            span = f"{figure.low:.3f}-{figure.high:.3f}"
            print(f"  {measure}: {figure.value:.3f} ({span}) of {figure.n} {status}")


if __name__ == "__main__":
    table = rows(Path(sys.argv[1]))
    for row in sys.argv[2:] or table:
        measure(row, *table[row])
