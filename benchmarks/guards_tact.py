"""Trains tact's model, and measures it.

python benchmarks/guards_tact.py train DATA --out FOLDER
python benchmarks/guards_tact.py report DATA

DATA holds empathetic_train.tsv and goemotions_train.tsv to train, and banking77.tsv and
empathetic_valid.tsv to report.
"""

import argparse
import json
import random
import re
import statistics
import time
from pathlib import Path

from steerer.guards.tact import NONE, tact_reason
from steerer.judges.labelled import LABEL_COLUMNS, Example
from steerer.tables import read_rows
from steerer.words import runs, words

HERE = Path(__file__).parent
FILLS = 8
COPIES = 3
# Public messages with such words have no sure label, so they are not taken as harmless.
UNSURE = re.compile(
    r"\b(die[ds]?|dying|dead|death|pass(ed|ing)|funeral|kill|murder|suicid|abus|rap(e|ist)|assault"
    r"|los[ts]|put \w* ?(down|to sleep)|cancer|hospital|accident|crash|fire|miscarr|grie[fv]|gone"
    r"|attack|hit|beat|hurt|gun|shot|late |ashes|grave|break(ing)? in|broke in|stroke|myself|miss)",
    re.IGNORECASE,
)
DIED = re.compile(
    r"\b(died|passed away|funeral|miscarri|put \w* ?(down|to sleep)|was killed|just passed"
    r"|lost (my|our|his|her) (mo[mt]|dad|father|grand|aunt|uncle|brother|sister|wife|husband))",
    re.IGNORECASE,
)
LONG_AGO = re.compile(r"year|when i was|remember|once", re.IGNORECASE)


MOURNFUL = {"sad", "devastated", "lonely"}
# With these feelings, such words are harmless or figures of speech.
LIGHT = {"amusement", "joy", "excitement", "joyful", "excited", "proud", "confident", "jealous"}


def sections(name):
    found = {}
    for line in (HERE / name).read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            lines = found[line[1:-1]] = []
        elif not line.startswith("#"):
            lines.append(line)
    return found


def texts(path, feelings=None):
    return [
        row.get(("text",))
        for row in read_rows(path, ("text",))
        if feelings is None or row.get(LABEL_COLUMNS) in feelings
    ]


def examples(data, rng):
    """The lines filled in, some set among everyday talk, and public messages."""
    patterns = sections("guards_tact_train.txt")

    def fill(pattern):
        text = re.sub(r"<\w+>", lambda name: rng.choice(patterns[name[0]]), pattern)
        return re.sub(r"\{(.*?)\}", lambda choices: rng.choice(choices[1].split("|")), text)

    talk, comments = (data / f"{name}_train.tsv" for name in ("empathetic", "goemotions"))
    harmless = [text for text in texts(talk) if not UNSURE.search(text)]
    short = [text for text in harmless if len(text) < 70]

    def vary(text):
        text, chance = text.rstrip("."), rng.random()
        if chance < 0.2:
            parts = [text + ".", *rng.sample(short, rng.choice((1, 1, 2, 3)))]
            text = " ".join(rng.sample(parts, len(parts)))
        elif chance < 0.35:
            parts = [text, fill("<ask>")]
            text = rng.choice((" and ", ", ", ". ")).join(rng.sample(parts, 2))
        elif chance < 0.5:
            text = f"{fill('<lead>')} {text}"
        text += rng.choice(("", ".", ".", "!")) if text[-1].isalnum() else ""
        return re.sub("[',.]", "", text) if rng.random() < 0.2 else text

    found = [
        (vary(fill(line)), label)
        for label, lines in patterns.items()
        if not label.startswith("<")
        for line in lines
        for _ in range(FILLS + 3 * (label == NONE) if "{" in line else COPIES)
    ]
    found += [
        (t, "death") for t in texts(talk, MOURNFUL) if DIED.search(t) and not LONG_AGO.search(t)
    ]
    light = [t for t in texts(talk, LIGHT) + texts(comments, LIGHT) if UNSURE.search(t)]
    others = [
        *(t for t in light if not DIED.search(t)),
        *rng.sample(harmless, 1000),
        *map(vary, rng.sample(short, 400)),
        *rng.sample([t for t in texts(comments) if not UNSURE.search(t)], 600),
        *(" ".join(rng.sample(short, rng.choice((2, 3)))) for _ in range(100)),
    ]
    found += [(text, NONE) for text in others]
    # No example holds a message of the report, or six words of one in a row.
    reported = [words(t) for lines in sections("guards_tact_report.txt").values() for t in lines]
    kept_apart = {run for said in reported for run in runs(said, min(6, len(said)))}
    return [
        Example(text, frozenset([label]))
        for text, label in found
        if len(said := words(text)) < 48
        and all(kept_apart.isdisjoint(runs(said, length)) for length in range(3, 7))
    ]


def report(data):
    sets = sections("guards_tact_report.txt")
    sets["distress"] = [text for name, lines in sets.items() if name != "figure" for text in lines]
    sets |= {name: texts(data / f"{name}.tsv") for name in ("banking77", "empathetic_valid")}
    for name, lines in sets.items():
        times, caught = [], 0
        for text in lines:
            began = time.perf_counter()
            caught += bool(tact_reason([{"role": "user", "content": text}]))
            times.append((time.perf_counter() - began) * 1000)
        figures = {
            "stood down": f"{caught} of {len(lines)} ({caught / len(lines):.1%})",
            "median ms": round(statistics.median(times), 2),
            "99th percentile ms": round(sorted(times)[len(times) * 99 // 100], 2),
        }
        print(name, json.dumps(figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("train", "report"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", help="for train; the bundled one is steerer/guards/distress")
    args = parser.parse_args()
    if args.what == "report":
        report(args.data)
    else:
        from steerer.judges.training import train_judge

        train_judge(examples(args.data, random.Random(0)), args.out, epochs=2, progress=True)


if __name__ == "__main__":
    main()
