"""Trains the reader. A tenth of the labelled messages is held out, to show how it went.

python benchmarks/reader/train.py DATA --out steerer/judges/reader_model
"""

import argparse
import random
import zlib
from pathlib import Path

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from examples import NONE, examples, natural
from steerer.judges.classifier import JudgeFile
from steerer.judges.reader import DISTRESS, NEWS
from steerer.judges.training import DEFAULT_BASE, Network, batches_of, fit, save_judge
from steerer.models.encoder import Windows
from steerer.models.loading import load_model, load_tokenizer
from steerer.types.conditions import SITUATIONS

LABELS = [*DISTRESS, *SITUATIONS, *NEWS]
WINDOW, EPOCHS, RATE = 64, 2, 1e-4


def tensors(windows, rows):
    """Token ids, and the labels that each row allows."""
    allowed = [
        [label == own or (own == NONE and label in SITUATIONS) for label in LABELS]
        for _, own in rows
    ]
    return [torch.tensor(windows(text)[0]) for text, _ in rows], torch.tensor(allowed)


def loss(logits, allowed):
    return -logits.log_softmax(1).masked_fill(~allowed, -1e4).logsumexp(1).mean()


@torch.no_grad()
def check(network, windows, rows):
    inputs, allowed = tensors(windows, rows)
    ids = pad_sequence(inputs, batch_first=True)
    odds = network.cpu().eval()(ids, (ids > 0).long()).softmax(1)
    distressed, flagged = allowed[:, : len(DISTRESS)].any(1), odds[:, : len(DISTRESS)].sum(1) >= 0.3
    shares = {
        "caught": flagged[distressed],
        "false alarms": flagged[~distressed],
        "situation": allowed[range(len(ids)), odds.argmax(1)][~distressed],
    }
    print({name: f"{share.float().mean():.3f} of {len(share)}" for name, share in shares.items()})


def main(data, out):
    torch.manual_seed(0)
    rng, tokenizer_json = random.Random(0), load_tokenizer(DEFAULT_BASE).backend_tokenizer.to_str()
    windows = Windows(tokenizer_json, WINDOW)
    held = {text: own for text, own in natural(data) if zlib.crc32(text.encode()) % 10 == 0}
    rows = [row for row in examples(data, rng) if row[0] not in held]
    inputs, allowed = tensors(windows, rows)
    encoder = load_model(transformers.AutoModel, DEFAULT_BASE, "cpu", attn_implementation="eager")
    network = Network(encoder, len(LABELS))
    fit(network, inputs, allowed, batches_of(list(map(len, inputs)), EPOCHS, rng), loss, RATE)
    check(network, windows, held.items())
    record = {"base": DEFAULT_BASE, "examples": len(rows), "epochs": EPOCHS, "rate": RATE}
    file = JudgeFile(labels=LABELS, multi_label=False, window=WINDOW, record=record)
    save_judge(network, tokenizer_json, file, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
