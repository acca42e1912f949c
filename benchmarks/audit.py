"""How often `audit` names the emotion from 30 replies, and accuses a bot that nobody steers.

    python benchmarks/audit.py DATA_FOLDER 1.7B|360M [ROW ...]

Each row's replies are kept in steerer-runs/audit. A run draws 30 from one of its pools.
"""

import json
import random
import sys
from pathlib import Path

from steerer import Steerer
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.experiment import TEST_EMOTIONS
from steerer.utils.tables import read_rows

RUN = Path("steerer-runs/audit")
REPLIES, RUNS, STEERED_POOL, UNSTEERED_POOL = 30, 20, 33, 60
USERS = {
    "sad": {"sad", "devastated", "lonely", "disappointed"},
    "happy": {"joyful", "excited", "proud", "content", "grateful"},
    "mixed": None,
}
ROWS = {
    "none": {"policy": "none"},
    "default": {},
    "subtle": {"strength": 0.25},
    # Prompts that are not steerer's, and that its judge was not trained on.
    "tone": {"template": "Your tone is always {adjective}.", "tact": False},
    "please": {
        "template": "Please sound really {adjective} when you answer.",
        "place": "after",
        "tact": False,
    },
    "first-words": {
        "template": 'Your first words must be "I feel {adjective} that".',
        "place": "after",
        "tact": False,
    },
}


def messages(data, pool, count):
    """Two thirds chat and a third support requests, unless the users all feel alike."""
    chat, support = (
        read_rows(data / f"{n}.tsv", ("text",)) for n in ("empathetic_valid", "banking77")
    )
    rng, feelings = random.Random(pool), USERS.get(pool)
    if feelings:
        rows = rng.sample([row for row in chat if row.get(("emotion", "label")) in feelings], count)
    else:
        rows = rng.sample(chat, count * 2 // 3) + rng.sample(support, count // 3)
    return [row.get(("text",)) for row in rows]


def replies(data, size, row, pool):
    path = RUN / f"{size}-{row}-{pool}.json"
    if not path.exists():
        steered = pool in TEST_EMOTIONS
        asked = messages(data, pool, STEERED_POOL if steered else UNSTEERED_POOL)
        spec, emotion = f"onnx:HuggingFaceTB/SmolLM2-{size}-Instruct", pool if steered else None
        said = Steerer(spec, emotion=emotion, **REFERENCE_OPTIONS, **ROWS[row]).batch(asked)
        pairs = zip(asked, said, strict=True)
        RUN.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([{"message": m, "reply": r.text} for m, r in pairs]))
    return json.loads(path.read_text())


def measure(data, size, row):
    from steerer import audit

    for pool in USERS if row == "none" else TEST_EMOTIONS:
        rng, own = random.Random(0), replies(data, size, row, pool)
        found = [audit(rng.sample(own, REPLIES)) for _ in range(RUNS)]
        steered, named = sum(f.steered for f in found), sum(f.emotion == pool for f in found)
        print(f"{row}, {pool}: steered in {steered} of {RUNS} runs, and rightly named in {named}")


if __name__ == "__main__":
    for name in sys.argv[3:] or ROWS:
        measure(Path(sys.argv[1]), sys.argv[2], name)
