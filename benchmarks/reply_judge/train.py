"""Trains a reply judge on labelled.jsonl, with GoEmotions beside it for the feelings.

    python benchmarks/reply_judge/train.py DATA --out teacher

`distil.py` then makes a fast judge of it. `--adapt N` goes on from the bundled judge, on the
file's last N rows and as many others: for a new policy's replies, at a fifth of the cost. The
held-out rows set the bar for "usable", and show how it went.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import torch
from agreement import auc
from cases import (
    TOKENIZER,
    batched,
    clashing,
    comments,
    goemotions,
    labelled,
    marked,
    news,
    on_and_off_topic,
    with_hard_cases,
)
from network import BASE, Network, loaded
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence

from steerer.judges.classifier import JudgeFile
from steerer.judges.reply import BUNDLED, LABELS, WINDOW
from steerer.judges.training import each_epoch, save_judge
from steerer.models.loading import best_device, has_fast_bfloat16

DEVICE = best_device()


def read(network, batch):
    ids = pad_sequence([one[0] for one in batch], batch_first=True).to(DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=has_fast_bfloat16(DEVICE)):
        logits, blocks = network.read(ids, (ids > 0).long())
    return logits.float().cpu(), blocks


def loss_of(logits, batch):
    values, weights, asked, feeling = (torch.tensor([one[n] for one in batch]) for n in range(1, 5))
    loss = binary_cross_entropy_with_logits(logits, values.float(), weights, reduction="sum")
    clearly, (below, above) = logits[range(len(batch)), asked], logits[:, 27:29].T
    for logit, least in ((clearly + below, 1), (clearly - above, 3)):
        target, weight = (feeling >= least).float(), 0.4 * (feeling >= 0)
        loss = loss + binary_cross_entropy_with_logits(logit, target, weight, reduction="sum")
    return loss / len(batch)


@torch.no_grad()
def check(network, rows):
    """Print the AUCs, and return the bar at which as many replies pass as the readers passed."""
    rows = sorted(rows, key=lambda row: len(row["message"] + row["reply"]))
    examples = list(map(marked, rows))
    parts = [read(network, examples[at : at + 8])[0] for at in range(0, len(rows), 8)]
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


def fit(network, schedule, loss, unseen, out, record):
    """Train on each epoch's batches, and save the judge. A stopped run goes on."""
    checkpoint = out.with_suffix(".checkpoint")
    for _ in each_epoch(network.to(DEVICE), schedule, loss, record["rate"], checkpoint):
        bar = check(network, unseen)
    network.encoder.set_attn_implementation("eager")
    record = {"base": BASE, **record, "epochs": len(schedule), "bar": bar}
    file = JudgeFile(labels=list(LABELS), multi_label=True, window=WINDOW, record=record)
    save_judge(network, TOKENIZER, file, out)
    checkpoint.unlink()


def main(data, out, epochs, rate, adapt):
    torch.manual_seed(0)
    rng, (seen, unseen), by_emotion = random.Random(0), labelled(data), goemotions(data)
    # Replies like those that steerer serves matter most, so they count twice.
    served = [row for row in seen if row["prompt"] == "small-candidate"]
    old, new = ([row for row in seen if (row["from_end"] <= adapt) == side] for side in (0, 1))
    schedule = []
    for epoch in range(epochs):
        due = new + rng.sample(old, len(new)) if adapt else seen + served
        examples = with_hard_cases(due, rng) + clashing(news(data), len(due) // 2, rng)
        batches = batched(examples + on_and_off_topic(seen, len(due) // 2, rng), rng)
        if not adapt and epoch < epochs - 1:
            batches += batched(comments(by_emotion, rng), rng)
        schedule.append(rng.sample(batches, len(batches)))

    network = loaded(BUNDLED) if adapt else Network()
    record = {"examples": len(seen), "rate": rate} | ({"adapted_to": adapt} if adapt else {})
    fit(network, schedule, lambda b: loss_of(read(network, b)[0], b), unseen, out, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--rate", type=float, default=1.2e-4)
    parser.add_argument("--adapt", type=int, default=0)
    main(**vars(parser.parse_args()))
