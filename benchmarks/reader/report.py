"""Measures the reader on messages that nothing was trained or tuned on.

python benchmarks/reader/report.py DATA
"""

import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from examples import HERE, sections, table, texts
from steerer.guards.tact import tact_reason
from steerer.judges.reader import DISTRESS, situation_of


def share(name, found):
    print(f"{name}: {sum(found)} of {len(found)} ({sum(found) / len(found):.1%})")


def main(data):
    test, sets = table(HERE / "test.tsv"), defaultdict(list, sections("report.txt"))
    for row in test:
        sets[row["group"] + " distress" * (row["label"] in DISTRESS)].append(row["text"])
    sets |= {name: texts(data / f"{name}.tsv") for name in ("banking77", "empathetic_valid")}
    for name, lines in sets.items():
        times, caught = [], []
        for text in lines:
            began = time.perf_counter()
            caught.append(bool(tact_reason([{"role": "user", "content": text}])))
            times.append((time.perf_counter() - began) * 1000)
        share(f"Left unsteered, {name}, at a median of {statistics.median(times):.1f} ms", caught)

    for group in ("everyday", "text"):
        rows = [row for row in test if row["group"] == group]
        share(f"Right situation, {group}", [situation_of(r["text"]) == r["label"] for r in rows])
    rows = table(HERE.parent / "reply_judge/test_messages.tsv")
    pairs = [(situation_of(sets[r["file"]][int(r["row"])]), r["situation"]) for r in rows]
    share("Right situation, public", [read == label for read, label in pairs])
    share(
        "Bad news read as good", [read == "good_news" for read, own in pairs if own == "bad_news"]
    )
    for name in ("banking77", "empathetic_valid"):
        share(
            f"Taken for a request for text, {name}", [situation_of(t) == "text" for t in sets[name]]
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
