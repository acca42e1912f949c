"""Makes a fast reply judge: a pruned copy of `train.py`'s, which learns to read as it does.

    python benchmarks/reply_judge/distil.py DATA teacher --out judge

Beside the labelled replies, it reads spliced ones that only the teacher marks.
"""

import argparse
import functools
import random
from pathlib import Path

import torch
from cases import batched, comments, example, goemotions, labelled, with_hard_cases
from generate import table
from network import loaded
from prune import prune
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from train import DEVICE, fit, loss_of, read

from steerer.utils.text import sentences

SIZES = {0: (5, 256), 2: (6, 256), 4: (6, 256), 5: (6, 256)}
"""The layers that stay, with their heads, of 12, and feed-forward units, of 1,536."""
STATES, LABELLED = 4, 0.5
"""The weights of the teacher's hidden states and of the labels. Its logits have 1."""


def spliced(rows, chats, rng):
    """One reply's first sentence, and then the rest of another, or a person's reply."""
    found = []
    for _ in range(len(rows) * 2 // 3):
        opening, row = sentences(rng.choice(rows)["reply"])[:1], rng.choice(rows)
        message, rest = row["message"], sentences(row["reply"])[1:]
        if rng.random() < 0.4:
            chat = rng.choice(chats)
            message, rest = chat["text"], [chat["reply"]]
        found.append(example(message, " ".join(map(str.strip, opening + rest)), {}))
    return found


def main(data, teacher, out, epochs, rate):
    torch.manual_seed(0)
    rng, (seen, unseen), by_emotion = random.Random(0), labelled(data), goemotions(data)
    chats = table(data / "empathetic_train.tsv")
    batches = batched(with_hard_cases(seen, rng) + spliced(seen, chats, rng), rng)
    batches += batched(comments(by_emotion, rng), rng)
    schedule = [rng.sample(range(len(batches)), len(batches)) for _ in range(epochs)]

    student, teacher = loaded(teacher), loaded(teacher).to(DEVICE).eval()
    prune(student.eval(), [batch[0][0] for batch in batches[::2]], SIZES)
    for layer in student.encoder.modules():  # the teacher's states hold it back from overfitting
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0

    @functools.cache
    @torch.no_grad()
    def lesson(number):
        logits, blocks = read(teacher, batches[number])
        return logits, [states[mask > 0].half() for states, mask in blocks]

    def loss(number):
        batch, (taught, targets) = batches[number], lesson(number)
        logits, blocks = read(student, batch)
        total = binary_cross_entropy_with_logits(logits, taught.sigmoid(), reduction="sum")
        total = total / len(batch) + LABELLED * loss_of(logits, batch)
        for (states, mask), target in zip(blocks, targets, strict=True):
            own, wanted = states[mask > 0].float(), target.float()
            total = total + STATES * (mse_loss(own, wanted) / wanted.var(0).mean()).cpu()
        return total

    record = {"examples": len(seen), "rate": rate, "pruned_to": str(SIZES)}
    fit(student, schedule, loss, unseen, out, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("teacher", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--rate", type=float, default=4e-4)
    main(**vars(parser.parse_args()))
