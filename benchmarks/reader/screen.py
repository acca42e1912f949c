"""Trains the screen, which says what the reader's MiniLM need not read, on that model's answers.

python benchmarks/reader/screen.py DATA --out FOLDER_OF_TRAIN_PY
"""

import argparse
import json
import random
from pathlib import Path

import torch
import transformers
from torch.nn.functional import binary_cross_entropy_with_logits, gelu
from train import BASE, padded

from examples import UNREADABLE, examples, texts
from steerer.judges.reader_networks import DISTRESS, GROUPS, ReaderModel, Signs
from steerer.judges.training import batches_of
from steerer.models.export_encoder import export_encoder
from steerer.models.loading import load_model, load_tokenizer

WIDTH, HIDDEN, EPOCHS, RATE = 64, 128, 8, 3e-3
UNLABELLED = 8000
"""Of each kind: public openings, public comments, and examples with words left out or mixed."""


class Screen(torch.nn.Module):
    """Narrow word vectors, each read with its neighbours, and their mean and peak."""

    def __init__(self, vectors):
        super().__init__()
        self.words = torch.nn.Sequential(
            torch.nn.Embedding.from_pretrained(vectors),
            torch.nn.Dropout(0.15),
            torch.nn.Linear(vectors.shape[1], HIDDEN * 2),
            torch.nn.GELU(),
            torch.nn.Linear(HIDDEN * 2, WIDTH),
            torch.nn.Tanh(),
        )
        self.near = torch.nn.Conv1d(WIDTH, HIDDEN, 3, padding=1)
        self.head = torch.nn.Sequential(
            torch.nn.Dropout(0.2),
            torch.nn.Linear(2 * HIDDEN, HIDDEN),
            torch.nn.GELU(),
            torch.nn.Linear(HIDDEN, len(Signs._fields)),
        )

    def forward(self, input_ids, mask=None):
        mask = (torch.ones_like(input_ids) if mask is None else mask)[:, None].float()
        states = gelu(self.near(self.words(input_ids).transpose(1, 2) * mask)) * mask
        return self.head(torch.cat([states.sum(2) / mask.sum(2), states.relu().amax(2)], 1))

    @torch.no_grad()
    def fold(self):
        """Work out each piece's narrow vector once and for all."""
        every = torch.arange(self.words[0].num_embeddings)
        self.words = torch.nn.Embedding.from_pretrained(self.eval().words(every))


def word_vectors(out):
    pieces = json.loads((out / "tokenizer.json").read_bytes())["model"]["vocab"]
    old = load_tokenizer(BASE).get_vocab()
    vectors = load_model(transformers.AutoModel, BASE, "cpu").embeddings.word_embeddings.weight
    kept = vectors.detach()[[old[piece] for piece, _ in pieces]]
    return torch.nn.functional.layer_norm(kept, kept.shape[1:])


def unlabelled(data, rows, rng):
    english = [row.text.split() for row in rows if row.language == "en"]
    cut = [[w for w in said if rng.random() < 0.8] for said in rng.sample(english, UNLABELLED)]
    mixed = [rng.sample(one + rng.choice(english), len(one)) for one in cut[::2]]
    found = [" ".join(said) for said in mixed + cut[1::2] if said]
    for name in ("empathetic", "goemotions"):
        found += rng.sample(texts(data / f"{name}_train.tsv"), UNLABELLED)
    return found


def taught(reader, text):
    scores = reader.scores(reader.windows(text)[0])
    return Signs(sum(scores[kind] for kind in DISTRESS), scores["text"], 0, 0)


def labelled(row):
    """-1 stands for what the label does not tell."""
    known = row.label in (*GROUPS[0], "none")
    return Signs(
        row.label in DISTRESS if known else -1,
        row.label == "text" if row.label in GROUPS[0] else -1,
        row.language != "en",
        row.label == UNREADABLE,
    )


def main(data, out):
    torch.manual_seed(0)
    rng, reader = random.Random(0), ReaderModel(out)
    rows = examples(data, rng)
    cases = [(row.text, labelled(row)) for row in rows]
    cases += [(text, taught(reader, text)) for text in unlabelled(data, rows, rng)]
    inputs = [torch.tensor(reader.windows(text)[0]) for text, _ in cases]
    targets = torch.tensor([signs for _, signs in cases])

    screen = Screen(word_vectors(out))
    batches = batches_of(list(map(len, inputs)), EPOCHS, rng)
    optimizer = torch.optim.AdamW(screen.parameters(), RATE, weight_decay=0.1, fused=True)
    rates = transformers.get_linear_schedule_with_warmup(optimizer, 200, len(batches))
    for batch in batches:
        logits, own = screen(*padded([inputs[i] for i in batch])), targets[batch]
        binary_cross_entropy_with_logits(logits, own.clamp(min=0), (own >= 0).float()).backward()
        optimizer.step()
        rates.step()
        optimizer.zero_grad()
    screen.fold()
    export_encoder(screen, out / "screen.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
