"""Fine-tunes a small encoder on labelled texts, and saves it as an int8 judge."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save
from torch.nn.utils.rnn import pad_sequence

from steerer.judges.classifier import JudgeFile, TrainedJudge
from steerer.judges.labelled import Example
from steerer.models.encoder import Windows
from steerer.models.export_encoder import export_encoder
from steerer.models.loading import best_device, has_fast_bfloat16, load_model, load_tokenizer
from steerer.types.errors import InputError
from steerer.utils.files import PathLike, drafted, write_file
from steerer.utils.progress import progress_bar

DEFAULT_BASE = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 32
LEAST_STEPS = 100
RARE_WEIGHT = 0.25
"""A label's positives count (negatives / positives) to this power, so rare ones are learned."""


class Network(torch.nn.Module):
    """An encoder, the mean of its tokens, and a linear head."""

    def __init__(self, encoder: Any, labels: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = torch.nn.Dropout(0.1)
        self.head = torch.nn.Linear(encoder.config.hidden_size, labels)

    def forward(self, input_ids: torch.Tensor, mask: torch.Tensor | None = None) -> Any:
        states = self.encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state
        if mask is None:
            return self.head(states.mean(1))
        return self.head(self.dropout((states * mask[..., None]).sum(1) / mask.sum(1, True)))


def train_judge(
    examples: Sequence[Example],
    out: PathLike,
    *,
    base: str = DEFAULT_BASE,
    epochs: int = 4,
    rate: float = 1e-4,
    seed: int = 0,
    progress: bool = False,
) -> TrainedJudge:
    """Train a judge into the new folder `out`. If any text has several labels, so may a reply."""
    out = Path(out)
    labels = sorted(frozenset().union(*(example.labels for example in examples)))
    if len(labels) < 2:
        raise InputError("a judge needs examples of at least two labels")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists already; remove it, or choose another folder")
    if epochs < 1 or rate <= 0:
        raise InputError("epochs and rate must be above zero")

    torch.manual_seed(seed)
    encoder = load_model(transformers.AutoModel, base, "cpu", attn_implementation="eager")
    tokenizer_json = load_tokenizer(base).backend_tokenizer.to_str()
    measure = Windows(tokenizer_json, 256)
    lengths = sorted(len(measure(example.text)[0]) for example in examples)
    file = JudgeFile(
        labels=labels,
        multi_label=any(len(example.labels) > 1 for example in examples),
        window=max(64, lengths[len(lengths) * 99 // 100]),
        record={"base": base, "examples": len(examples), "epochs": epochs, "rate": rate},
    )
    windows = Windows(tokenizer_json, file.window)
    inputs = [torch.tensor(windows(example.text)[0]) for example in examples]
    targets = torch.tensor([[label in e.labels for label in labels] for e in examples]).float()

    network = Network(encoder, len(labels))
    batches = batches_of([len(ids) for ids in inputs], epochs, random.Random(seed))
    share = targets.mean(0).clamp(max=0.999)
    weight = ((1 - share) / share) ** RARE_WEIGHT
    loss: torch.nn.Module = torch.nn.CrossEntropyLoss(weight)
    if file.multi_label:
        loss = torch.nn.BCEWithLogitsLoss(pos_weight=weight)
        network.head.bias.data = (share * weight / (1 - share)).log()
    fit(network, inputs, targets, batches, loss, rate, progress)

    save_judge(network, tokenizer_json, file, out)
    return TrainedJudge(out)


def save_judge(network: torch.nn.Module, tokenizer_json: str, file: JudgeFile, out: Path) -> None:
    """Write a network from token ids to logits, in int8, as the new folder `out`."""
    with drafted(out) as draft:
        draft.mkdir()
        export_encoder(network.cpu().eval(), draft / "model.onnx")
        (draft / "tokenizer.json").write_text(tokenizer_json, encoding="utf-8")
        (draft / "judge.json").write_text(file.model_dump_json(indent=2) + "\n", encoding="utf-8")


def batches_of(lengths: list[int], epochs: int, rng: random.Random) -> list[list[int]]:
    """Shuffled batches of texts of like length. A small file is gone through more often."""
    batches: list[list[int]] = []
    for _ in range(max(epochs, math.ceil(LEAST_STEPS / math.ceil(len(lengths) / BATCH)))):
        order = sorted(range(len(lengths)), key=lambda i: lengths[i] * rng.uniform(0.85, 1.15))
        epoch = [order[at : at + BATCH] for at in range(0, len(order), BATCH)]
        batches += rng.sample(epoch, len(epoch))
    return batches


def fit(
    network: Network,
    inputs: list[torch.Tensor],
    targets: torch.Tensor,
    batches: list[list[int]],
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    rate: float,
    progress: bool = False,
) -> None:
    """Fine-tune on the best device. `loss` takes a batch's logits and targets, on the CPU."""
    device = best_device()
    network.to(device).train()
    # Both save time on a CPU: the word vectors are half the weights, and few change in a step.
    network.encoder.get_input_embeddings().requires_grad_(False)
    bfloat16 = device == "cpu" and has_fast_bfloat16(device)
    with progress_bar(len(batches), "training", "step", shown=progress) as bar:

        def batch_loss(batch: list[int]) -> torch.Tensor:
            ids = pad_sequence([inputs[i] for i in batch], batch_first=True, padding_value=-1)
            ids = ids.to(device)
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                logits = network(ids.clamp(min=0), (ids >= 0).long())
            bar.update()
            return loss(logits.float().cpu(), targets[batch])

        for _ in each_epoch(network, [batches], batch_loss, rate):
            pass


def each_epoch[Batch](
    network: torch.nn.Module,
    epochs: Sequence[Sequence[Batch]],
    loss: Callable[[Batch], torch.Tensor],
    rate: float,
    checkpoint: Path | None = None,
) -> Iterator[None]:
    """Train, and yield after each epoch. What is not the `encoder` learns ten times as fast.

    With a `checkpoint`, a stopped run goes on after its last whole epoch.
    """
    weights = {name: own for name, own in network.named_parameters() if own.requires_grad}
    groups = [
        {"params": [weight], "lr": rate * (1 if name.startswith("encoder") else 10)}
        for name, weight in weights.items()
    ]
    optimizer, steps = torch.optim.AdamW(groups, fused=True), sum(map(len, epochs))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 16, steps)
    done = 0
    if checkpoint and checkpoint.exists():
        saved = load_file(checkpoint)
        done = int(saved.pop("epochs"))
        network.load_state_dict(saved, strict=False)
    for number, batches in enumerate(epochs, 1):
        network.train()
        for batch in batches:
            if number > done:
                torch.autograd.backward(loss(batch))
                torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        if checkpoint and number > done:
            halves = {name: weight.detach().half() for name, weight in weights.items()}
            write_file(checkpoint, save(halves | {"epochs": torch.tensor(number)}))
        network.eval()
        yield
