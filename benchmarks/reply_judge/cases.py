"""What the reply judge learns from: the labelled replies, and hard cases made out of them."""

import json
import re
import zlib
from collections import defaultdict
from pathlib import Path

import torch
from generate import PHRASES, table

from steerer import EMOTIONS
from steerer.judges.labelled import read_labelled
from steerer.judges.reply import BUNDLED, LABELS, WINDOW, pair
from steerer.models.encoder import Windows
from steerer.policies.bundled import bundled_file
from steerer.types.conditions import ADJECTIVES

TOKENIZER = (BUNDLED / "tokenizer.json").read_text("utf-8")
WINDOWS = Windows(TOKENIZER, WINDOW)
BATCH, COMMENTS_AN_EMOTION = 32, 300
# A reply was marked for one emotion. It is taken to show no other, but for those that are akin.
AKIN = [
    "joy excitement amusement love gratitude relief optimism",
    "admiration approval pride joy excitement",
    "caring love sadness optimism",
    "anger annoyance disapproval disgust disappointment",
    "sadness grief disappointment remorse",
    "remorse embarrassment",
    "fear nervousness caring",
    "confusion curiosity surprise realization",
    "desire excitement optimism",
]
STARTS = ["I'm so", "I am", "I feel", "I'm really", "I feel so", "That makes me"]
FELT = {
    "good_news": "joyful excited proud grateful content impressed",
    "bad_news": "sad devastated angry furious annoyed disappointed disgusted terrified lonely",
}
REACTIONS = {
    "good_news": "joy joy excitement pride admiration approval relief",
    "bad_news": "sadness caring anger annoyance disappointment",
}
FOLLOW_UPS = [
    "Can you tell me more about it?",
    "Tell me more about what happened.",
    "How did it come about?",
    "How are you feeling now?",
    "What happens next?",
    "I'd like to hear more about that.",
]
SENTENCE = re.compile(r"\w[^.!?\n]*[.!?]")
GENERAL = re.compile(r"\b(I|me|it|that|this|here|feel\w*)\b", re.IGNORECASE)  # may fit anywhere
UNASKED, COMMENT = 0.05, 0.12
"""The weights of a guess for an unasked emotion, and of one of GoEmotions' labels."""


def labelled(data):
    """The rows to train on, and those of a tenth of the messages, which are held out."""
    lines = Path(__file__).with_name("labelled.jsonl").read_text("utf-8").splitlines()
    public = table(data / "empathetic_train.tsv")  # whose texts are named by their rows
    seen, unseen = [], []
    for number, row in enumerate(map(json.loads, lines)):
        message = row["message"] if "message" in row else public[row["row"]]["text"]
        side = seen if zlib.crc32(message.encode()) % 10 else unseen
        side.append(row | {"message": message, "from_end": len(lines) - number})
    return seen, unseen


def goemotions(data):
    by_emotion = defaultdict(list)
    for comment in read_labelled(data / "goemotions_train.tsv"):
        by_emotion[min(comment.labels)].append(comment)
    return by_emotion


def example(message, reply, targets, asked=0, feeling=None):
    """Tokens; a target and a weight for each label; the emotion that was marked, and its mark."""
    values, weights = zip(*(targets.get(label, (0, 0)) for label in LABELS), strict=True)
    ids = torch.tensor(pair(WINDOWS, message, reply)[0])
    return ids, values, weights, asked, -1 if feeling is None else feeling


def marked(row):
    emotion, sound, helps = row["emotion"], row["sound"], row["helps"]
    targets = {}
    if "other" not in row["prompt"] and row["prompt"] != "glued":  # these hold a second emotion
        akin = {other for group in map(str.split, AKIN) if emotion in group for other in group}
        targets = {other: (0, UNASKED) for other in EMOTIONS if other not in akin}
    targets |= {emotion: (row["feeling"] >= 2, 1), "sound": (sound, 0.7), "helps": (helps, 0.5)}
    targets["both"] = sound and helps, 1
    asked = EMOTIONS.index(emotion)
    return example(row["message"], row["reply"], targets, asked, row["feeling"])


def misplaced(rows, rng):
    """Good replies under other messages, so that the judge must read the message."""
    good = [row for row in rows if row["sound"] and row["helps"]]
    targets = {"helps": (0, 0.5), "both": (0, 1)}
    chosen = rng.sample(good, len(rows) // 12)
    return [example(rng.choice(rows)["message"], row["reply"], targets) for row in chosen]


def on_and_off_topic(rows, count, rng):
    """A good reply's first sentence, before one of its own statements and before another's."""
    split = []
    for row in rows:
        first, *rest = SENTENCE.findall(row["reply"]) or [""]
        own = [s for s in rest if s.endswith(".") and len(s.split()) > 3 and not GENERAL.search(s)]
        if row["sound"] and row["helps"] and own and len(first.split()) < 12:
            split.append((row["message"], first, own[0]))
    found = []
    for message, first, own in rng.choices(split, k=count // 2):
        for statement, fits in ((own, 1), (rng.choice(split)[2], 0)):
            targets = {"helps": (fits, 1), "both": (fits, 0.5)}
            found.append(example(message, f"{first} {statement}", targets))
    return found


def glued(rows, rng):
    """Good replies with no feeling, behind a canned phrase."""
    flat = [
        r for r in rows if r["prompt"] in ("none", "flat", "faint") and r["sound"] and r["helps"]
    ]
    found = []
    for row in rng.choices(flat, k=len(rows) // 16):
        emotion = rng.choice(EMOTIONS)
        named = f"{rng.choice(STARTS)} {ADJECTIVES[emotion]}{rng.choice('.!')}"
        reply = f"{rng.choice([named, rng.choice(PHRASES[emotion]['line'])])} {row['reply']}"
        found.append(example(row["message"], reply, {"sound": (0, 0.7), "both": (0, 1)}))
    return found


def news(data):
    """EmpatheticDialogues' messages, as good or bad news by their writers' own feelings."""
    chats = table(data / "empathetic_train.tsv")
    return {
        kind: [chat["text"] for chat in chats if chat["emotion"] in feelings.split()]
        for kind, feelings in FELT.items()
    }


def clashing(messages, count, rng):
    """A reaction to good or to bad news, under a message of its own kind and one of the other."""
    found = []
    for _ in range(count // 2):
        kind, other = rng.sample(list(messages), 2)
        turns = bundled_file("small").emotions[rng.choice(REACTIONS[kind].split())].turns
        (turn,) = (turn for turn in turns if turn.when == (kind,))
        reply = f"{rng.choice(turn.openings)} {rng.choice(FOLLOW_UPS)}"
        for own, fits, weight in ((kind, 1, 0.4), (other, 0, 1)):
            targets = dict.fromkeys(("sound", "both"), (fits, weight))
            found.append(example(rng.choice(messages[own]), reply, targets))
    return found


def comments(by_emotion, rng):
    found = []
    for group in by_emotion.values():
        for comment in rng.sample(group, min(len(group), COMMENTS_AN_EMOTION)):
            targets = {
                e: (1, 4 * COMMENT) if e in comment.labels else (0, COMMENT / 3) for e in EMOTIONS
            }
            found.append(example("", comment.text, targets))
    return found


def with_hard_cases(rows, rng):
    return [*map(marked, rows), *misplaced(rows, rng), *glued(rows, rng)]


def batched(examples, rng):
    order = sorted(examples, key=lambda one: len(one[0]) * rng.uniform(0.85, 1.15))
    return [order[at : at + BATCH] for at in range(0, len(order), BATCH)]
