"""Trains the reader's MiniLM, and screen.py then its screen. Some messages are held out.

The model serves tact, safety and rewording, so measure all three afterwards.

python benchmarks/reader/train.py DATA --out FOLDER [--adapt written/NEW.tsv ...]

With --adapt it goes on from the bundled model, on those files' rows and as many others.
"""

import argparse
import random
import shutil
from pathlib import Path

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from vocabulary import pruned

from examples import NONE, UNREADABLE, examples, is_held_out, natural, table, texts
from steerer.judges.reader_networks import BUNDLED, DISTRESS, GROUPS, LABELS, ReaderModel
from steerer.judges.training import batches_of, each_epoch
from steerer.models.export_encoder import export_encoder, restore_encoder
from steerer.models.funnel import halved, through
from steerer.models.loading import load_model, load_tokenizer
from steerer.types.conditions import SITUATIONS

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FROZEN, HALVED = 5, 6
"""The lowest layers stay as they are. After the sixth, neighbouring tokens are merged."""
EPOCHS, RATE, BOT_WEIGHT = 3, 1.3e-4, 3
ADAPTING_EPOCHS, ADAPTING_RATE = 2, 1e-4
KEPT = 0.5
"""The bundled weights' share in an adapted model, against forgetting (Wortsman et al., WiSE-FT)."""


class Network(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.embeddings, layers = encoder.embeddings, encoder.encoder.layer
        self.frozen, self.encoder = layers[:FROZEN], layers[FROZEN:]
        self.frozen.requires_grad_(False)
        self.embeddings.requires_grad_(False)
        self.head = torch.nn.Linear(encoder.config.hidden_size, len(LABELS))

    def start(self, input_ids, mask=None):
        return through(self.frozen, self.embeddings(input_ids), mask), mask

    def finish(self, states, mask=None):
        states, mask = halved(through(self.encoder[: HALVED - FROZEN], states, mask), mask)
        states = through(self.encoder[HALVED - FROZEN :], states, mask)
        if mask is None:
            return self.head(states.mean(1))
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, True))

    def forward(self, input_ids):
        return self.finish(*self.start(input_ids))


def padded(rows):
    mask = pad_sequence([torch.ones(len(row), dtype=torch.long) for row in rows], batch_first=True)
    return pad_sequence(rows, batch_first=True), mask


@torch.no_grad()
def started(network, reader, rows):
    """Each example's states after the frozen layers."""
    inputs = [torch.tensor(reader.windows(row.text)[0]) for row in rows]
    order, found = sorted(range(len(rows)), key=lambda i: len(inputs[i])), {}
    for at in range(0, len(order), 32):
        batch = order[at : at + 32]
        states, mask = network.start(*padded([inputs[i] for i in batch]))
        found |= {i: states[n, : mask[n].sum()].clone() for n, i in enumerate(batch)}
    return [found[i] for i in range(len(rows))]


def targets(rows):
    """The labels that each row allows, and those that they compete with."""
    allowed = [SITUATIONS if row.label == NONE else (row.label,) for row in rows]
    rivals = [next(group for group in GROUPS if own[0] in group) for own in allowed]
    return [torch.tensor([[one in own for one in LABELS] for own in s]) for s in (allowed, rivals)]


def mass(logits, labels):
    return logits.masked_fill(~labels, -1e4).logsumexp(1)


def loss(logits, allowed, rivals):
    """The label's cross-entropy and, since it matters most, that of distress or none.

    A bot's texts are few, so they count more.
    """
    distress = torch.tensor([label in DISTRESS for label in LABELS])
    side = rivals & (distress == (allowed & distress).any(1, True))
    each = 2 * mass(logits, rivals) - mass(logits, allowed) - mass(logits, side)
    return (each * torch.where(rivals[:, 0], 1, BOT_WEIGHT)).mean()


@torch.no_grad()
def check(network, states, rows):
    allowed, rivals = targets(rows)
    logits = torch.cat([network.finish(one[None]) for one in states])
    odds = logits.masked_fill(~rivals, -1e4).softmax(1)
    distressed, flagged = allowed[:, : len(DISTRESS)].any(1), odds[:, : len(DISTRESS)].sum(1) >= 0.3
    english, message = torch.tensor([row.language == "en" for row in rows]), rivals[:, 0]
    right = allowed[range(len(rows)), odds.argmax(1)]
    shares = {
        "caught": flagged[distressed & english],
        "in other languages": flagged[distressed & ~english],
        "false alarms": flagged[~distressed & message],
        "situation": right[~distressed & message],
        "responses and replies": right[~message],
    }
    print({k: f"{share.float().mean():.3f} of {len(share)}" for k, share in shares.items()})


def pretrained(out, needed):
    """The base model, with no more word pieces than the reader's languages and `needed` take."""
    tokenizer_json, kept = pruned(load_tokenizer(BASE).backend_tokenizer.to_str(), needed)
    (out / "tokenizer.json").write_text(tokenizer_json, encoding="utf-8")
    encoder = load_model(transformers.AutoModel, BASE, "cpu", attn_implementation="eager")
    words = encoder.embeddings.word_embeddings.weight[kept]
    encoder.embeddings.word_embeddings = torch.nn.Embedding.from_pretrained(words)
    return Network(encoder).eval()


def bundled(out):
    shutil.copy(BUNDLED / "tokenizer.json", out)
    network = Network(load_model(transformers.AutoModel, BASE, "cpu", attn_implementation="eager"))
    restore_encoder(network, BUNDLED / "model.onnx")
    return network.eval()


@torch.no_grad()
def blend(network, start):
    for own, old in zip(network.parameters(), start.parameters(), strict=True):
        own.lerp_(old, KEPT)


def with_as_many_others(rows, paths, rng):
    """The rows of these files, but for those that are held out, and a sample of the rest."""
    fresh = {row["text"] for path in paths for row in table(path)}
    old, new = ([row for row in rows if (row.text in fresh) == side] for side in (False, True))
    return new + rng.sample(old, len(new))


def main(data, out, adapt):
    torch.manual_seed(0)
    rng = random.Random(0)
    rows = [row for row in examples(data, rng) if row.label != UNREADABLE]
    held = [row for row in natural(data) if is_held_out(row) and row.label != UNREADABLE]
    out.mkdir(exist_ok=True)
    if adapt:
        network, rows = bundled(out), with_as_many_others(rows, adapt, rng)
    else:
        needed = [row.text for row in rows] + texts(data / "empathetic_train.tsv")
        network = pretrained(out, needed)
    count, rate = (ADAPTING_EPOCHS, ADAPTING_RATE) if adapt else (EPOCHS, RATE)
    states, held_states = (started(network, ReaderModel(out), own) for own in (rows, held))
    print(f"{len(rows)} examples", flush=True)

    allowed, rivals = targets(rows)
    epochs = [batches_of(list(map(len, states)), 1, rng) for _ in range(count)]
    checkpoint = out.with_suffix(".checkpoint")

    def batch_loss(batch):
        logits = network.finish(*padded([states[i] for i in batch]))
        return loss(logits, allowed[batch], rivals[batch])

    for _ in each_epoch(network, epochs, batch_loss, rate, checkpoint):
        check(network, held_states, held)
    if adapt:
        blend(network, bundled(out))
    export_encoder(network, out / "model.onnx")
    checkpoint.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--adapt", type=Path, nargs="+")
    main(**vars(parser.parse_args()))
