"""The bundled policies beside a plain prompt, on messages that no search or training saw.

    python benchmarks/quality.py DATA_FOLDER 1.7B|360M COUNT [ROW ...]

It writes each row's replies to steerer-runs/quality, for `reply_judge/reading.py`. A stopped run
goes on, with the same COUNT. In place of a size, give the spec of a bot on a server.
"""

import json
import random
import sys
from itertools import batched, cycle
from pathlib import Path

from steerer import EMOTIONS, Steerer
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.experiment import TEST_EMOTIONS
from steerer.evaluation.samples import read_samples
from steerer.turn.drivers import run
from steerer.turn.steps import together

LARGER, SMALLER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "135M"))
FAST = f"onnx:{LARGER}"
NOT_TOPICS = {"longe", "big", "many", "irregularverbs", "nounandverb"}
RUN = Path("steerer-runs/quality")
SIX = [{"emotion": emotion} for emotion in TEST_EMOTIONS]
TOPICS = ["animals", "art", "food", "gardening", "movies", "travel"]
ROWS = {
    "none": (SIX, {"policy": "none"}),
    "plain": (SIX, {"policy": "plain", "tact": False}),
    "default": (SIX, {}),
    "attempts": (SIX, {"attempts": 3}),
    "dictated": (SIX, {"prefill": "off"}),
    "subtle": (SIX, {"strength": 0.25}),
    "intense": (SIX, {"strength": 1}),
    "forms": (SIX, {}),
    "generator": (SIX, {"policy": "generator"}),
    "all": ([{"emotion": emotion} for emotion in EMOTIONS], {}),
    "topics": ([{"topic": topic} for topic in TOPICS], {}),
    "plain-topics": ([{"topic": t} for t in TOPICS], {"policy": "plain", "tact": False}),
}
"""Each row's conditions, which take turns, and its settings."""


def shuffled(path, data):
    """A file's messages in a fixed random order, without those that the searches could draw."""
    seen = {sample.text for sample in read_samples(data / "empathetic_train.tsv")}
    samples = [sample for sample in read_samples(data / path) if sample.text not in seen]
    random.Random(0).shuffle(samples)
    return samples


def save_trials(trials, size, row):
    """Write the replies of an `evaluate` as `measure` does."""
    RUN.mkdir(parents=True, exist_ok=True)
    with (RUN / f"{size}-{row}.jsonl").open("w") as file:
        for trial in trials:
            case = {"emotion": str(trial.condition), "message": trial.sample.text}
            origin = {"source": size, "prompt": row}
            print(json.dumps(case | {"reply": trial.text} | origin), file=file)


def measure(data, size, count, row, backend=None):
    """Two thirds of the messages are news and chat, and a third support requests."""
    conditions, settings = ROWS[row]
    samples = shuffled("empathetic_valid.tsv", data)[: count * 2 // 3]
    samples += shuffled("banking77.tsv", data)[: count // 3]
    if row == "forms":  # model-written requests for a title, JSON or one word
        samples = read_samples(Path(__file__).with_name("forms.txt"))
    if ":" in size:
        backend, size = size, "server"
    backend = backend or f"onnx:HuggingFaceTB/SmolLM2-{size}-Instruct"
    bot = Steerer(backend, **REFERENCE_OPTIONS, **settings)
    cases = list(enumerate(zip(samples, cycle(conditions))))
    RUN.mkdir(parents=True, exist_ok=True)
    (path := RUN / f"{size}-{row}.jsonl").touch()
    for batch in batched(cases[len(path.read_text().splitlines()) :], 32, strict=False):
        requests = [bot.request(s.messages, seed=seed, **c) for seed, (s, c) in batch]
        replies = run(together(list(map(bot.turn.steps, requests))), bot.backend)
        with path.open("a") as file:
            for (_, (sample, condition)), reply in zip(batch, replies, strict=True):
                asked = condition.get("emotion") or f"topic: {condition['topic']}"
                case = {"emotion": asked, "message": sample.text, "reply": reply.text}
                origin = {"source": size, "prompt": row, "skipped": reply.skipped}
                print(json.dumps(case | origin), file=file)


if __name__ == "__main__":
    for name in sys.argv[4:] or ROWS:
        measure(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), name)
