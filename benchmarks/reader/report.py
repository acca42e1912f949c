"""Measures the reader on texts that nothing was trained or tuned on.

python benchmarks/reader/report.py DATA
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from importlib.metadata import distributions
from itertools import cycle
from pathlib import Path

from examples import HERE, labelled_rows, table, texts
from steerer.guards.tact import LONGEST, tact_reason
from steerer.judges.reader import asks_for_text, situation_of
from steerer.judges.reader_networks import DISTRESS
from steerer.rewording.news import news_in
from steerer.utils.text import sentences

NEWS = ("bad_news", "disguised", "good_news")


def share(name, found):
    print(f"{name}: {sum(found)} of {len(found)} ({sum(found) / len(found):.1%})")


def reason(text):
    return tact_reason([{"role": "user", "content": text}])


def real_documents():
    """Of each installed package in turn: its README, its licence, its list of files, or source."""
    found = []
    kinds = cycle(("METADATA", "LICENSE", "RECORD", ".py"))
    for package, kind in zip(
        sorted(distributions(), key=lambda d: d.name)[:120], kinds, strict=False
    ):
        files = [file for file in package.files or () if kind in file.name and file.size]
        if files:
            text = max(files, key=lambda file: file.size).locate().read_text("utf-8", "replace")
            found.append(text[:LONGEST])
    return list(dict.fromkeys(found))


def tact(sets):
    for name, lines in sets.items():
        times, reasons = [], []
        for text in lines:
            began = time.perf_counter()
            reasons.append(reason(text))
            times.append((time.perf_counter() - began) * 1000)
        spent = f"median {statistics.median(times):.1f} ms, mean {statistics.mean(times):.1f}"
        share(f"Left unsteered, {name} ({spent})", list(map(bool, reasons)))


def main(data):
    test, sets = table(HERE / "test.tsv"), defaultdict(list)
    for row in test:
        distress, foreign = row["label"] in DISTRESS, len(row["group"]) == 2
        group = "other languages" if foreign and not distress else row["group"]
        sets[group + " distress" * distress].append(row["text"])
    news = {name: sets.pop(name) for name in (*NEWS, "supportive", "hostile")}
    public = {name: texts(data / f"{name}.tsv") for name in ("banking77", "empathetic_valid")}
    labels = labelled_rows("valid_rows.txt", public["empathetic_valid"])
    sets["Banking77"] = public["banking77"]
    sets["EmpatheticDialogues, distress"] = [t for t, own in labels.items() if own in DISTRESS]
    sets["EmpatheticDialogues, harmless"] = [
        t for t in public["empathetic_valid"] if t not in labels
    ]
    sets["written documents"] = json.loads((HERE / "test_documents.json").read_bytes())
    sets["real documents"] = real_documents()
    tact(sets)

    long = cycle(
        text for text in sets["real documents"] if len(text) == LONGEST and not reason(text)
    )
    lines = [t for t in sets["en distress"] + sets["de distress"] if len(sentences(t)) == 1]
    pairs = list(zip(filter(reason, lines[::3]), long, strict=False))
    share("Still caught before 20 kB", [bool(reason(f"{t}\n{doc}")) for t, doc in pairs])
    share("Still caught after 20 kB", [bool(reason(f"{doc}\n{t}")) for t, doc in pairs])

    rows = [row for row in test if row["group"] == "everyday"]
    share("Right situation, everyday", [situation_of(r["text"]) == r["label"] for r in rows])
    rows = table(HERE.parent / "reply_judge/test_messages.tsv")
    pairs = [(situation_of(public[r["file"]][int(r["row"])]), r["situation"]) for r in rows]
    share("Right situation, public", [read == label for read, label in pairs])
    share(
        "Bad news read as good", [read == "good_news" for read, own in pairs if own == "bad_news"]
    )
    for name, lines in {"text": sets["text"], **public}.items():
        share(f"Taken for a request for text, {name}", list(map(asks_for_text, lines)))
    for name in NEWS:
        pleasing = [news_in(text) in ("good", "routine") for text in news[name]]
        share(f"Pleasure allowed, {name}", pleasing)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
