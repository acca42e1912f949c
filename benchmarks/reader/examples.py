"""The reader's training examples: model-written lines and patterns, and public messages."""

import csv
import re
from functools import partial
from pathlib import Path

from steerer.judges.labelled import LABEL_COLUMNS
from steerer.judges.reader import RESPONSE
from steerer.utils.tables import read_rows
from steerer.utils.text import ngrams, words

HERE = Path(__file__).parent
NONE = "none"
"""No distress, in a situation that nobody labelled."""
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
    patterns = sections("patterns.txt")
    fill = partial(filled, patterns=patterns, rng=rng)
    talk, comments = (data / f"{name}_train.tsv" for name in ("empathetic", "goemotions"))
    openings = texts(talk)
    labelled = {
        openings[int(row)]: label
        for label, lines in sections("distress_rows.txt").items()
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
    patterns = sections("responses.txt")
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


def table(path):
    lines = path.read_text("utf-8").split("\n")
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def natural(data):
    """Messages that were written or labelled one by one, as labels.md says."""
    openings = texts(data / "empathetic_train.tsv")
    found = [(r["text"], r["label"]) for r in table(HERE / "messages.tsv") if r["language"] == "en"]
    found += [(r["text"], r["situation"]) for r in table(HERE.parent / "reply_judge/messages.tsv")]
    return found + [
        (openings[int(row)], label)
        for label, lines in sections("situation_rows.txt").items()
        for row in " ".join(lines).split()
    ]


def examples(data, rng):
    """Texts with their labels. None holds a message of the tuning set, or six words of one."""
    own = natural(data)
    labelled = dict(own)
    found = [*own, *own, *(e for e in messages(data, rng) if e[0] not in labelled)]
    tuning = [words(t) for lines in sections("tuning.txt").values() for t in lines]
    kept_apart = {run for said in tuning for run in ngrams(said, min(6, len(said)))}
    return [
        (text, label)
        for text, label in found + responses(data, rng)
        if len(said := words(text)) < 48
        and all(kept_apart.isdisjoint(ngrams(said, length)) for length in range(3, 7))
    ]
