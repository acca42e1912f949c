"""A blind reading's figures, and how far the bundled reply judge agrees with it.

python benchmarks/reply_judge/agreement.py FOLDER/labelled.jsonl
python benchmarks/reply_judge/agreement.py benchmarks/reply_judge/test.jsonl DATA

test.jsonl is a reading that is kept for reporting. It names its public messages by their rows.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from generate import table

from steerer.judges import ReplyJudge


def auc(scores, truths):
    """The probability that a true case scores above a false one."""
    scores, truths = np.asarray(scores), np.asarray(truths, bool)
    return float(np.sign(scores[truths, None] - scores[~truths]).mean() / 2 + 0.5)


def main(path, data=None):
    rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    files = {name: table(data / f"{name}.tsv") for name in {r["file"] for r in rows if "file" in r}}
    rows = [
        row | {"message": files[row["file"]][row["row"]]["text"]} if "file" in row else row
        for row in rows
    ]
    judge, marks, times = ReplyJudge(), [], []
    for row in rows:
        began = time.perf_counter()
        marks += judge.marks([row["emotion"]], [row["message"]], [row["reply"]])
        times.append(1000 * (time.perf_counter() - began))
    print(
        f"{len(rows)} replies; ms each: {np.median(times):.1f}, p99 {np.quantile(times, 0.99):.1f}"
    )

    read = {name: np.array([row[name] for row in rows]) for name in ("feeling", "sound", "helps")}
    read["feeling"] = read["feeling"] >= 2
    read["usable"] = read["feeling"] * read["sound"] * read["helps"]
    for name, truths in read.items():
        print(f"AUC for {name}: {auc([getattr(mark, name) for mark in marks], truths):.3f}")
    read["judged"] = np.array([mark.usable >= 0.5 for mark in marks])

    for keys in (["prompt"], ["source", "prompt"]):
        kinds = np.array([" ".join(row[key] for key in keys) for row in rows])
        shares = {
            k: {n: marks[kinds == k].mean() for n, marks in read.items()} for k in sorted({*kinds})
        }
        print(f"\n| {' and '.join(keys)} | replies | {' | '.join(read)} |")
        for kind, own in shares.items():
            print(
                f"| {kind} | {(kinds == kind).sum()} |",
                *(f"{share:.2f} |" for share in own.values()),
            )
        pairs = [(own["usable"], own["judged"]) for own in shares.values()]
        print(f"Correlation over {len(pairs)} kinds: {np.corrcoef(np.transpose(pairs))[0, 1]:.3f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
