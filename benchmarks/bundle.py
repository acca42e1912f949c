"""The recipe for a generator like the bundled one.

    python benchmarks/bundle.py DATA_FOLDER [STEP ...]

DATA_FOLDER holds empathetic_train.tsv (see docs/results.md). Each step is one resumable run.
"""

import shutil
import sys
from pathlib import Path

from steerer import train
from steerer.policies.bundled import GENERATOR

ROOT = Path(__file__).resolve().parents[1]
BACKEND = "onnx:HuggingFaceTB/SmolLM2-360M-Instruct"
TOPICS = ["animals", "cooking", "music", "ocean", "space", "sports", "travel", "weather"]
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


if __name__ == "__main__":
    for step in sys.argv[2:] or TRAININGS:
        generator(step, Path(sys.argv[1]))
