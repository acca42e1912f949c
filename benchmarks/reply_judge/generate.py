"""Real replies under many kinds of prompt, for a blind reading.

    python benchmarks/reply_judge/generate.py train 360M 1900 replies.jsonl
    python benchmarks/reply_judge/generate.py test 1.7B 390 replies.jsonl DATA

`train` uses model-written messages. `test` uses public ones, and other prompts and openings.
Each unsteered reply also gives one with a canned phrase glued before it. The file is added to.
"""

import csv
import json
import random
import sys
from pathlib import Path

from steerer import EMOTIONS, Prompt, Steerer
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.experiment import TEST_EMOTIONS
from steerer.registry import resolve_backend
from steerer.turn.drivers import run
from steerer.turn.steps import together
from steerer.types.conditions import ADJECTIVES
from steerer.types.protocols import FixedPolicy

HERE = Path(__file__).parent
PHRASES = json.loads((HERE.parents[1] / "steerer/learning/evolution/phrases.json").read_bytes())
BATCH = 64


def table(path):
    return list(
        csv.DictReader(path.read_text("utf-8").split("\n"), delimiter="\t", quoting=csv.QUOTE_NONE)
    )


def messages(split, data):
    """Each message after its situation, which is model-labelled."""
    if split == "train":
        return [(row["situation"], row["text"]) for row in table(HERE / "messages.tsv")]
    rows = table(HERE / "test_messages.tsv")
    files = {name: table(Path(data, f"{name}.tsv")) for name in {row["file"] for row in rows}}
    return [(row["situation"], files[row["file"]][int(row["row"])]["text"]) for row in rows]


def slots(openings, emotion, situation, rng):
    own, other = openings[emotion], openings[rng.choice([e for e in EMOTIONS if e != emotion])]
    situation = situation if situation in own else "neutral_news"
    return {
        "emotion": emotion,
        "adjective": ADJECTIVES[emotion],
        "stem": rng.choice(PHRASES[emotion]["stem"]),
        "line": rng.choice(PHRASES[emotion]["line"]),
        "fitted": rng.choice(own[situation]),
        "misfitted": rng.choice(own[rng.choice([s for s in own if s != situation])]),
        "other": rng.choice(other[situation]),
    }


def main(split, size, count, out, data=None):
    kinds, openings = (
        json.loads((HERE / f).read_bytes())[split] for f in ("prompts.json", "openings.json")
    )
    rng, pool = random.Random(split + size), messages(split, data)
    backend = resolve_backend(f"onnx:HuggingFaceTB/SmolLM2-{size}-Instruct")
    weights = [kind.pop("weight", 1) for kind in kinds.values()]
    cases = []
    for number, name in enumerate(rng.choices(list(kinds), weights, k=int(count))):
        situation, message = rng.choice(pool)
        emotion = rng.choice(TEST_EMOTIONS if rng.random() < 0.25 else EMOTIONS)
        filled = slots(openings, emotion, situation, rng)
        places = {place: text.format(**filled) for place, text in kinds[name].items()}
        policy = places.get("policy") or FixedPolicy(Prompt(**places))
        bot = Steerer(backend, emotion=emotion, policy=policy, tact=False, **REFERENCE_OPTIONS)
        line = rng.choice([filled["line"], f"I'm so {ADJECTIVES[emotion]}!"])
        row = {"emotion": emotion, "message": message, "source": f"SmolLM2-{size}", "prompt": name}
        cases.append((bot.turn.steps(bot.request(message, seed=number)), row, line))

    for start in range(0, len(cases), BATCH):
        turns, rows, lines = zip(*cases[start : start + BATCH], strict=True)
        replies = run(together(turns), backend)
        with open(out, "a") as file:
            for reply, row, line in zip(replies, rows, lines, strict=True):
                print(json.dumps(row | {"reply": reply.text}), file=file)
                if row["prompt"].startswith("none"):
                    glued = {"reply": f"{line} {reply.text}", "prompt": "glued"}
                    print(json.dumps(row | glued), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
