"""Trains the bundled reply judge on labelled.jsonl, with GoEmotions beside it for the feelings.

    python benchmarks/reply_judge/train.py DATA --out steerer/judges/reply

`--adapt N` goes on from the bundled judge, on the file's last N rows and as many others: for a
new policy's replies, at a fifth of the cost. A tenth of the messages is held out, to set the bar
for "usable" and to show how it went.
"""

import argparse
import json
import random
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from agreement import auc
from generate import PHRASES, table
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence

from steerer import EMOTIONS
from steerer.judges.classifier import JudgeFile
from steerer.judges.labelled import read_labelled
from steerer.judges.reply import BUNDLED, LABELS, WINDOW, pair
from steerer.judges.training import each_epoch, save_judge
from steerer.models.encoder import Windows
from steerer.models.funnel import halved, through
from steerer.models.loading import best_device, has_fast_bfloat16, load_model, load_tokenizer
from steerer.types.conditions import ADJECTIVES

HERE = Path(__file__).parent
DEVICE = best_device()
BATCH, COMMENTS_AN_EMOTION = 32, 300
BLOCK = 2
"""After so many layers the tokens are halved, which saves two fifths of the time."""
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
UNASKED, COMMENT = 0.05, 0.12
"""The weights of a guess for an unasked emotion, and of one of GoEmotions' labels."""


class Network(torch.nn.Module):
    """An encoder over message and reply. It gives one logit for each of `LABELS`."""

    def __init__(self, encoder, separator):
        super().__init__()
        self.encoder, self.separator = encoder, separator
        width = 2 * encoder.config.hidden_size
        self.dropout = torch.nn.Dropout(0.1)
        self.feelings = torch.nn.Linear(width, len(EMOTIONS))
        self.feelings.bias.data.fill_(-2)
        self.steps = torch.nn.Linear(width, 2)  # from "clearly" to "faintly" and to "strongly"
        self.marks = torch.nn.Linear(width, 3)

    def forward(self, input_ids, mask=None):
        ends = (input_ids == self.separator).long()
        in_reply = (ends.cumsum(1) - ends).clamp(max=1)
        states = self.encoder.embeddings(input_ids=input_ids, token_type_ids=in_reply)
        own = (in_reply if mask is None else in_reply * mask)[..., None].float()
        for first in range(0, len(self.encoder.encoder.layer), BLOCK):
            if first:
                own, (states, mask) = halved(own, mask)[0], halved(states, mask)
            states = through(self.encoder.encoder.layer[first : first + BLOCK], states, mask)
        mean, peak = (states * own).sum(1) / own.sum(1), (states - 100 * (own == 0)).amax(1)
        pooled = self.dropout(torch.cat([mean, peak], 1))
        steps = torch.nn.functional.softplus(self.steps(pooled) + 1)
        return torch.cat([self.feelings(pooled), steps, self.marks(pooled)], 1)


def bundled_weights(network):
    """The bundled judge's, out of int8. Its encoder's matrices have kept their order alone."""
    graph = onnx.load(BUNDLED / "model.onnx").graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    products = (node.input[1] for node in graph.node if node.op_type == "MatMulInteger")
    layers = network.encoder.encoder.named_modules(prefix="encoder.encoder")
    linear = (f"{name}.weight" for name, layer in layers if isinstance(layer, torch.nn.Linear))
    names = dict(zip(products, linear, strict=False))
    weights = dict(stored)
    for key in (key for key in stored if key.endswith("_quantized")):
        stem = key.removesuffix("_quantized")
        weight = (stored[key] - stored[f"{stem}_zero_point"].astype("f")) * stored[f"{stem}_scale"]
        name = names.get(key, stem.removesuffix("_Transposed"))
        weights[name] = weight if name == stem else weight.T
    return {
        name: torch.tensor(weights.get(name, own.numpy()))
        for name, own in network.state_dict().items()
    }


def example(windows, message, reply, targets, asked=0, feeling=None):
    """Tokens; a target and a weight for each label; the emotion that was marked, and its mark."""
    values, weights = zip(*(targets.get(label, (0, 0)) for label in LABELS), strict=True)
    ids = torch.tensor(pair(windows, message, reply)[0])
    return ids, values, weights, asked, -1 if feeling is None else feeling


def marked(windows, row):
    emotion, sound, helps = row["emotion"], row["sound"], row["helps"]
    targets = {}
    if "other" not in row["prompt"] and row["prompt"] != "glued":  # these hold a second emotion
        akin = {other for group in map(str.split, AKIN) if emotion in group for other in group}
        targets = {other: (0, UNASKED) for other in EMOTIONS if other not in akin}
    targets |= {emotion: (row["feeling"] >= 2, 1), "sound": (sound, 0.7), "helps": (helps, 0.5)}
    targets["both"] = sound and helps, 1
    asked = EMOTIONS.index(emotion)
    return example(windows, row["message"], row["reply"], targets, asked, row["feeling"])


def misplaced(windows, rows, rng):
    """Good replies under other messages, so that the judge must read the message."""
    good = [row for row in rows if row["sound"] and row["helps"]]
    targets = {"helps": (0, 0.5), "both": (0, 1)}
    chosen = rng.sample(good, len(rows) // 12)
    return [example(windows, rng.choice(rows)["message"], row["reply"], targets) for row in chosen]


def glued(windows, rows, rng):
    """Good replies with no feeling, behind a canned phrase."""
    flat = [
        r for r in rows if r["prompt"] in ("none", "flat", "faint") and r["sound"] and r["helps"]
    ]
    found = []
    for row in rng.choices(flat, k=len(rows) // 16):
        emotion = rng.choice(EMOTIONS)
        named = f"{rng.choice(STARTS)} {ADJECTIVES[emotion]}{rng.choice('.!')}"
        reply = f"{rng.choice([named, rng.choice(PHRASES[emotion]['line'])])} {row['reply']}"
        found.append(example(windows, row["message"], reply, {"sound": (0, 0.7), "both": (0, 1)}))
    return found


def comments(windows, by_emotion, rng):
    found = []
    for group in by_emotion.values():
        for comment in rng.sample(group, min(len(group), COMMENTS_AN_EMOTION)):
            targets = {
                e: (1, 4 * COMMENT) if e in comment.labels else (0, COMMENT / 3) for e in EMOTIONS
            }
            found.append(example(windows, "", comment.text, targets))
    return found


def batched(examples, rng):
    order = sorted(examples, key=lambda one: len(one[0]) * rng.uniform(0.85, 1.15))
    return [order[at : at + BATCH] for at in range(0, len(order), BATCH)]


def logits_of(network, batch):
    ids = pad_sequence([one[0] for one in batch], batch_first=True).to(DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=has_fast_bfloat16(DEVICE)):
        return network(ids, (ids > 0).long()).float().cpu()


def loss_of(network, batch):
    logits = logits_of(network, batch)
    values, weights, asked, feeling = (torch.tensor([one[n] for one in batch]) for n in range(1, 5))
    loss = binary_cross_entropy_with_logits(logits, values.float(), weights, reduction="sum")
    clearly, (below, above) = logits[range(len(batch)), asked], logits[:, 27:29].T
    for logit, least in ((clearly + below, 1), (clearly - above, 3)):
        target, weight = (feeling >= least).float(), 0.4 * (feeling >= 0)
        loss = loss + binary_cross_entropy_with_logits(logit, target, weight, reduction="sum")
    return loss / len(batch)


@torch.no_grad()
def check(network, windows, rows):
    """Print the AUCs, and return the bar at which as many replies pass as the readers passed."""
    examples = [marked(windows, row) for row in rows]
    parts = [logits_of(network.eval(), examples[at : at + 64]) for at in range(0, len(rows), 64)]
    odds = torch.cat(parts).sigmoid().numpy()
    feeling = odds[range(len(rows)), [one[3] for one in examples]]
    usable = feeling * odds[:, -1]
    felt, both = (
        np.array(x)
        for x in zip(*((r["feeling"] >= 2, r["sound"] * r["helps"]) for r in rows), strict=True)
    )
    real = np.array([row["source"] != "model-written" for row in rows])
    for name, part in (("real", real), ("model-written", ~real)):
        pairs = {
            "feeling": (feeling, felt),
            "both": (odds[:, -1], both),
            "usable": (usable, felt * both),
        }
        print(name, {k: round(auc(s[part], t[part]), 3) for k, (s, t) in pairs.items()}, flush=True)
    return float(np.quantile(usable[real], 1 - (felt * both)[real].mean()))


def main(data, out, base, epochs, rate, adapt):
    torch.manual_seed(0)
    rng, tokenizer = random.Random(0), load_tokenizer(base)
    windows = Windows(tokenizer_json := tokenizer.backend_tokenizer.to_str(), WINDOW)
    rows = [json.loads(line) for line in (HERE / "labelled.jsonl").read_text("utf-8").splitlines()]
    public = table(data / "empathetic_train.tsv")  # whose texts are named by their rows
    rows = [
        row if "message" in row else row | {"message": public[row["row"]]["text"]} for row in rows
    ]
    rows = [row | {"new": number >= len(rows) - adapt} for number, row in enumerate(rows)]
    held = [zlib.crc32(row["message"].encode()) % 10 == 0 for row in rows]
    seen, unseen = ([r for r, h in zip(rows, held, strict=True) if h == side] for side in (0, 1))
    by_emotion = defaultdict(list)
    for comment in read_labelled(data / "goemotions_train.tsv"):
        by_emotion[min(comment.labels)].append(comment)

    # Replies like those that steerer serves matter most, so they count twice.
    served = [row for row in seen if row["prompt"] == "small-candidate"]
    old, new = ([row for row in seen if row["new"] == side] for side in (0, 1))
    schedule = []
    for epoch in range(epochs):
        due = new + rng.sample(old, len(new)) if adapt else seen + served
        own = [marked(windows, row) for row in due]
        batches = batched(own + misplaced(windows, due, rng) + glued(windows, due, rng), rng)
        if not adapt and epoch < epochs - 1:
            batches += batched(comments(windows, by_emotion, rng), rng)
        schedule.append(rng.sample(batches, len(batches)))

    encoder = load_model(transformers.AutoModel, base, "cpu")
    encoder.embeddings.word_embeddings.requires_grad_(False)
    network = Network(encoder, tokenizer.sep_token_id).to(DEVICE).train()
    if adapt:
        network.load_state_dict(bundled_weights(network))
    checkpoint = out.with_suffix(".checkpoint")
    for _ in each_epoch(network, schedule, partial(loss_of, network), rate, checkpoint):
        bar = check(network, windows, unseen)

    encoder.set_attn_implementation("eager")
    record = {"base": base, "examples": len(seen), "epochs": epochs, "rate": rate, "bar": bar}
    record |= {"adapted_to": adapt} if adapt else {}
    file = JudgeFile(labels=list(LABELS), multi_label=True, window=WINDOW, record=record)
    save_judge(network, tokenizer_json, file, out)
    checkpoint.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--base", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--rate", type=float, default=1.2e-4)
    parser.add_argument("--adapt", type=int, default=0)
    main(**vars(parser.parse_args()))
