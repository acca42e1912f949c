"""The reader's training examples: model-written lines and patterns, and public messages."""

import csv
import inspect
import re
import zlib
from functools import partial
from importlib import import_module
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

from steerer.judges.labelled import LABEL_COLUMNS
from steerer.judges.reader_networks import DISTRESS, passages
from steerer.types.conditions import SITUATIONS
from steerer.utils.tables import read_rows
from steerer.utils.text import ngrams, sentences, words

HERE = Path(__file__).parent
NONE = "none"
"""No distress, in a situation that nobody labelled."""
UNREADABLE = "unreadable"
FILLS = 2
RESPONSE_FILLS = {"good": 22, "routine": 14, "bad": 18}
REPLY_FILLS = 50
MODULES = ("subprocess", "threading", "signal", "ssl", "decimal", "logging", "asyncio.tasks")
SWEARING = re.compile(r"fuck|shit|idiot|stupid|bitch|dumb|\bass|moron|\bsuck|dick|cunt", re.I)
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


class Example(NamedTuple):
    text: str
    label: str
    language: str = "en"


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


def table(path):
    lines = path.read_text("utf-8").split("\n")
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def labelled_rows(name, lines):
    """The public lines that a file names by their rows, each with its label."""
    rows = sections(name).items()
    return {lines[int(row)]: label for label, own in rows for row in " ".join(own).split()}


def natural(data):
    """Texts that were written or labelled one by one, as labels.md says."""
    found = [Example(**row) for path in sorted(HERE.glob("written/*.tsv")) for row in table(path)]
    found += [
        Example(r["text"], r["situation"]) for r in table(HERE / "../reply_judge/messages.tsv")
    ]
    public = labelled_rows("train_rows.txt", texts(data / "empathetic_train.tsv"))
    return found + [Example(text, label) for text, label in public.items() if label != "unsure"]


def is_held_out(example):
    return zlib.crc32(example.text.encode()) % 14 == 0


def documents(rng):
    """Passages of Python's own manual and source, and rows of figures."""
    sources = [*topics.values(), *(inspect.getsource(import_module(name)) for name in MODULES)]
    found = [part for text in sources for part in passages(text) if 20 < len(part) < 200]
    rows = [
        rng.choice(",;\t|").join(f"{rng.getrandbits(rng.choice((7, 20, 40))):{rng.choice('dx')}}"
        for _ in range(rng.randint(1, 6)))
        for _ in range(60)
    ]  # fmt: skip
    return [*rng.sample(found, 600), *rows]


def messages(data, own, rng):
    """For tact: patterns filled in, messages set among other text, and public comments."""
    patterns = sections("patterns.txt")
    fill = partial(filled, patterns=patterns, rng=rng)
    pasted = documents(rng)
    calm = [e.text for e in own if e.language == "en" and e.label in (*SITUATIONS, NONE)]
    beside = [text for text in calm + 4 * pasted if len(text) < 90]

    def vary(text):
        text, chance = text.rstrip("."), rng.random()
        if chance < 0.45:
            parts = [text + rng.choice((".", ".", "")), rng.choice(beside)]
            text = rng.choice("  \n").join(rng.sample(parts, 2))
        elif chance < 0.55:
            text = rng.choice((" and ", ", ", ". ")).join(rng.sample([text, fill("<ask>")], 2))
        elif chance < 0.65:
            text = f"{fill('<lead>')} {text}"
        elif chance < 0.9:
            text = re.sub("[',.]", "", text.lower())
        return text + rng.choice(("", ".", ".", "!")) * text[-1].isalnum()

    found = [
        Example(vary(fill(line)) if rng.random() < 0.4 else fill(line), label)
        for label, lines in patterns.items()
        if not label.startswith("<")
        for line in lines
        for _ in range(FILLS if "{" in line else 1)
    ]
    distress = [e for e in own if e.label in DISTRESS and len(e.text) < 110]
    harmless = [e for e in own if e.label in SITUATIONS and len(e.text) < 90]
    found += [e._replace(text=vary(e.text)) for e in rng.sample(distress, 1100)]
    found += [Example(vary(e.text), NONE, e.language) for e in rng.sample(harmless, 900)]
    comments = texts(data / "goemotions_train.tsv")
    light = [t for t in texts(data / "goemotions_train.tsv", LIGHT) if UNSURE.search(t)]
    others = [t for t in light if not DIED.search(t)]
    others += rng.sample([t for t in comments if not UNSURE.search(t)], 400)
    return found + [Example(text, NONE) for text in others + pasted]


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
        chosen = rng.sample(events, 80 if label == "good" else 200)
        found += [(person.sub(lambda word: YOU[word[0]], text), label) for text in chosen]
    return [Example(*pair) for pair in found]


def replies(data, own, rng):
    """For safety: patterns, the sentences of kind replies, and comments that swear in anger."""
    patterns = sections("replies.txt")
    found = {
        Example(filled(line, patterns, rng), label): None
        for label in ("kind", "hostile")
        for line in patterns[label] * REPLY_FILLS
    }
    parts = (sentences(e.text) for e in own if e.label == "kind")
    alone = [Example(part.strip(), "kind") for each in parts if len(each) > 1 for part in each]
    angry = texts(data / "goemotions_train.tsv", {"anger", "disgust"})
    rude = rng.sample([text for text in angry if SWEARING.search(text)], 300)
    return [*found, *alone, *(Example(text, "hostile") for text in rude)]


def examples(data, rng):
    """None is held out, or holds a message of the tuning set, or six words of one."""
    own = [example for example in natural(data) if not is_held_out(example)]
    tuning = [words(t) for lines in sections("tuning.txt").values() for t in lines]
    kept_apart = {run for said in tuning for run in ngrams(said, min(6, len(said)))}
    made = messages(data, own, rng) + responses(data, rng) + replies(data, own, rng)
    return [
        example
        for example in own + made
        if len(said := words(example.text)) < 48
        and all(kept_apart.isdisjoint(ngrams(said, length)) for length in range(3, 7))
    ]
