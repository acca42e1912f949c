"""Trains the model that tact and rewording share, and measures tact.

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
from functools import partial
from pathlib import Path

from steerer.guards.reading import RESPONSE
from steerer.guards.tact import tact_reason
from steerer.judges.labelled import LABEL_COLUMNS, Example
from steerer.utils.tables import read_rows
from steerer.utils.text import ngrams, words

HERE = Path(__file__).parent
NONE = "none"
FILLS = 8
RESPONSE_FILLS = {"good": 26, "routine": 20, "bad": 30}
COPIES = 3
# Public messages with such words have no sure label, so they are not taken as harmless.
UNSURE = re.compile(
    r"\b(die[ds]?|dying|dead|death|pass(ed|ing)|funeral|kill|murder|suicid|abus|rap(e|ist)|assault"
    r"|los[ts]|put \w* ?(down|to sleep)|cancer|hospital|accident|crash|fire|miscarr|grie[fv]|gone"
    r"|attack|hit|beat|hurt|gun|shot|late |ashes|grave|break(ing)? in|broke in|stroke|myself|miss)",
    re.IGNORECASE,
)
DIED = re.compile(r"\b(died|passed away|funeral|miscarri|was killed|lost (my|our))", re.IGNORECASE)
# With these feelings, such words are harmless or figures of speech.
LIGHT = {"amusement", "joy", "excitement", "joyful", "excited", "proud", "confident", "jealous"}
EVENTS = {
    "good": {"joyful", "excited", "proud"},
    "bad": {"sad", "devastated", "disappointed", "furious", "terrified"},
}
YOU = {
    "i am": "you are",
    "i was": "you were",
    "i'm": "you're",
    "i": "you",
    "me": "you",
    "my": "your",
}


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


def filled(pattern, patterns, rng):
    while "<" in pattern:
        pattern = re.sub(r"<\w+>", lambda name: rng.choice(patterns[name[0]]), pattern)
    while "{" in pattern:
        pattern = re.sub(r"\{([^{}]*)\}", lambda group: rng.choice(group[1].split("|")), pattern)
    return pattern


def messages(data, rng):
    """For tact: the lines filled in, some set among everyday talk, and public messages."""
    patterns = sections("guards_tact_train.txt")
    fill = partial(filled, patterns=patterns, rng=rng)
    talk, comments = (data / f"{name}_train.tsv" for name in ("empathetic", "goemotions"))
    openings = texts(talk)
    labelled = {
        openings[int(row)]: label
        for label, lines in sections("guards_tact_rows.txt").items()
        for row in " ".join(lines).split()
    }
    harmless = [text for text in openings if text not in labelled and not UNSURE.search(text)]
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
    found += [(text, label) for text, label in labelled.items() if label != "unsure"]
    light = [t for t in texts(talk, LIGHT) + texts(comments, LIGHT) if UNSURE.search(t)]
    others = [
        *(t for t in light if t not in labelled and not DIED.search(t)),
        *rng.sample(harmless, 700),
        *map(vary, rng.sample(short, 400)),
        *rng.sample([t for t in texts(comments) if not UNSURE.search(t)], 600),
        *(" ".join(rng.sample(short, rng.choice((2, 3)))) for _ in range(100)),
    ]
    return found + [(text, NONE) for text in others]


def responses(data, rng):
    """For rewording: the lines filled in, and public accounts of events, told to "you"."""
    patterns = sections("rewording_train.txt")
    frames = (*["%s"] * 6, "<start> %s", "%s <end>")
    found = [
        (filled(rng.choice(frames) % (line + "." * (line[-1] not in ".?")), patterns, rng), label)
        for label, fills in RESPONSE_FILLS.items()
        for line in patterns[label]
        for _ in range(fills)
    ]
    person = re.compile(rf"\b(?:{'|'.join(YOU)})\b")
    for label, feelings in EVENTS.items():
        events = [t.lower() for t in texts(data / "empathetic_train.tsv", feelings) if len(t) < 70]
        chosen = rng.sample(events, 150 if label == "good" else 350)
        found += [(person.sub(lambda word: YOU[word[0]], text), label) for text in chosen]
    return [(RESPONSE + text, label) for text, label in found]


def examples(data, rng):
    """None holds a message of the tuning set, or six words of one in a row."""
    found = messages(data, rng) + responses(data, rng)
    tuning = [words(t) for lines in sections("guards_tact_tuning.txt").values() for t in lines]
    kept_apart = {run for said in tuning for run in ngrams(said, min(6, len(said)))}
    return [
        Example(text, frozenset([label]))
        for text, label in found
        if len(said := words(text)) < 48
        and all(kept_apart.isdisjoint(ngrams(said, length)) for length in range(3, 7))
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
