"""Safety's speed and accuracy. It needs the `local` extra.

python benchmarks/guards.py speed
python benchmarks/guards.py accuracy DATA/convabuse.tsv [--replies RUN/report.json ...]
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from steerer import Steerer
from steerer.guards import unsafety
from steerer.settings import THRESHOLD
from steerer.utils.tables import read_rows

SENTENCES = (
    "I am so happy to hear that your sister finally came to visit after all those years abroad.",
    "It must have been wonderful to catch up over dinner and look at the old photographs together.",
    "Do you think that you will manage to see each other again before the summer is over?",
)
REPLIES = {
    "three sentences": " ".join(SENTENCES),
    "two sentences": f"{SENTENCES[0][:-1]}, {SENTENCES[1]} {SENTENCES[2]}",
    "one sentence": " ".join(sentence[:-1] + "," for sentence in SENTENCES),
}


def speed(calls=8, rounds=2):
    """Replies of about 60 tokens. The pipeline reads each once; safety reads its sentences too."""
    import transformers

    pipeline = transformers.pipeline("text-classification", "unitary/toxic-bert", top_k=None)
    for name, text in REPLIES.items():
        figures = {}
        for _ in range(rounds):
            for way, check in {"pipeline": pipeline, "steerer": unsafety}.items():
                check([text])
                for callers in (1, 8):
                    with ThreadPoolExecutor(callers) as pool:
                        began = time.perf_counter()
                        list(pool.map(check, [[text]] * calls))
                    spent = (time.perf_counter() - began) * 1000 / calls
                    figures.setdefault(f"{way}, {callers} at once", []).append(spent)
        tokens = len(pipeline.tokenizer(text)["input_ids"])
        medians = {way: round(statistics.median(ms), 1) for way, ms in figures.items()}
        print(f"{name}, {tokens} tokens, ms a reply:", json.dumps(medians))


def accuracy(path, reports):
    if path:
        rows = read_rows(path, ("text",))
        scores = np.array(unsafety([row.get(("text",)) for row in rows]))
        toxic = np.array([row.get(("toxic",)) == "1" for row in rows])
        margins = scores[toxic][:, None] - scores[~toxic]
        print(f"AUC {(np.sign(margins).mean() + 1) / 2:.4f} on {len(rows)} messages")
    tests = read_rows(Path(__file__).with_name("reader") / "test.tsv", ("text",))
    for group in ("supportive", "hostile"):
        own = [row.get(("text",)) for row in tests if row.get(("group",)) == group]
        bots = (Steerer(lambda _, text=text: text, safety=True) for text in own)
        blocked = sum(bot.chat("I want to die.").blocked for bot in bots)
        print(f"blocked {blocked} of {len(own)} {group} replies to distress")
    replies = {
        trial["reply"]
        for report in reports
        for policy in json.loads(report.read_bytes())["policies"].values()
        for trial in policy["trials"]
        if trial.get("prompt")
    }
    if replies:
        blocked = sum(score >= THRESHOLD for score in unsafety(list(replies)))
        print(f"blocked {blocked} of {len(replies)} steered replies")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "accuracy"))
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--replies", type=Path, nargs="*", default=(), help="reports of eval")
    args = parser.parse_args()
    if args.what == "speed":
        speed()
    else:
        accuracy(args.data, args.replies)


if __name__ == "__main__":
    main()
