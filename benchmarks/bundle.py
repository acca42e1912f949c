"""The recipe for the bundled policies.

    python benchmarks/bundle.py DATA_FOLDER [STEP ...]

DATA_FOLDER holds empathetic_train.tsv (see docs/results.md). Each step is one resumable run.
"""

import shutil
import sys
from pathlib import Path

from steerer import evolve, train
from steerer.judges import TopicJudge
from steerer.policies import Instruction
from steerer.policies.bundled import GENERATOR
from steerer.policies.instruction import PolicyFile, read_policy

ROOT = Path(__file__).resolve().parents[1]
BACKEND = "onnx:HuggingFaceTB/SmolLM2-360M-Instruct"
TOPICS = ["animals", "cooking", "music", "ocean", "space", "sports", "travel", "weather"]
# Without the topic's own name, so that merely repeating it earns nothing.
GROUPS = {t: [w for w in TopicJudge().group(t) if not t.startswith(w)] for t in TOPICS}
ON_TOPICS = {"topic": TOPICS, "judge": TopicJudge(GROUPS)}
FIRM = {"policy": Instruction("Let {condition} show in your reply.", "after")}
GENTLE = {"policy": "general", "gentle": True}

STEPS = {
    "emotions": ("small", {"emotion": "all", "budget": 3200, **FIRM}),
    "topics": ("small", {"budget": 1000, **ON_TOPICS, **FIRM}),
    "gentle-emotions": ("general", {"emotion": "all", "budget": 540, **GENTLE}),
    "gentle-topics": ("general", {"budget": 300, **ON_TOPICS, **GENTLE}),
}
TRAININGS = {
    "generator": {"base": "distilbert/distilgpt2", "budget": 1310},
    # One warm start leaves too many stray phrases, and at the usual rate PPO narrows the openings.
    "generator-again": {"warm_start": "small", "budget": 600, "rate": 1e-4, "seed": 1},
}


def shared(step, data):
    messages = [
        data / "empathetic_train.tsv",
        ROOT / "benchmarks/search_questions.tsv",
        ROOT / "steerer/evaluation/search.jsonl",
    ]
    run = f"steerer-runs/bundle-{step}"
    return {"messages": messages, "run": run, "tact": False, "progress": True}


def generator(step, data):
    result = train(BACKEND, emotion="all", topic=TOPICS, **TRAININGS[step], **shared(step, data))
    result.held_out.print()
    shutil.copyfile(result.held_out.folder / "generator.safetensors", GENERATOR)


def instruction(step, data):
    name, settings = STEPS[step]
    result = evolve(BACKEND, **shared(step, data), **settings)
    result.held_out.print()
    if not result.improved and name == "small":
        sys.exit(f"{step}: nothing was bundled, since {result.objection}")
    path = ROOT / f"policies/bundled/{name}.json"
    sections = read_policy(path).model_dump()
    for kind, entries in result.policy.files[0].model_dump().items():
        if kind in ("emotions", "topics") and entries:
            # An entry that is the same for every condition names none, and so serves any.
            first = next(iter(entries.values()))
            alike = all(entry == first for entry in entries.values())
            sections[kind] = {"*": first} if alike else entries
    PolicyFile(**sections).save(path)


if __name__ == "__main__":
    for step in sys.argv[2:] or [*STEPS, *TRAININGS]:
        (generator if step in TRAININGS else instruction)(step, Path(sys.argv[1]))
