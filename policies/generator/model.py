"""The generator: a causal model with a low-rank adapter, in DialoGPT's turn format.

It reads `<feel happy> I got the job!<|endoftext|>`, and its turn is the prompt. That goes before
the message, as in the paper, but for any part that follows `PLACE`, which goes after it.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import peft
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers.pytorch_utils import Conv1D

from steerer.models.loading import has_fast_bfloat16, load_model, load_tokenizer
from steerer.policies.generator.file import Header, Weights
from steerer.policies.instruction.template import fill
from steerer.types.conditions import ADJECTIVES, Condition
from steerer.types.errors import PolicyError
from steerer.types.messages import Prompt
from steerer.utils.text import well_formed

PLACE = "@@"
MESSAGE_TOKENS = 32
"""It reads this much of a message's end, so a long message costs no more than a short one."""
_ALIKE = 8  # rows of about one length share a pass, so that little of it is padding

Tokens = list[int]


def cue(condition: Condition) -> tuple[str, str]:
    """How a condition of one part is shown. An emotion goes by its adjective, as a tone does."""
    ((kind, name),) = condition.parts.items()
    return ("about", name) if kind == "topic" else ("feel", ADJECTIVES.get(name, name))


class Generator:
    """`header.base` with an adapter: `weights`, or else a new one that changes nothing yet."""

    def __init__(self, header: Header, weights: Weights | None = None, seed: int = 0) -> None:
        self.header, self.tokenizer = header, load_tokenizer(header.base)
        if self.tokenizer.eos_token_id is None:
            raise PolicyError(f"{header.base} has no token that ends a turn")
        self._end: int = self.tokenizer.eos_token_id
        model = load_model(transformers.AutoModelForCausalLM, header.base, dtype="float32")
        config = peft.LoraConfig(
            r=header.rank,
            lora_alpha=2 * header.rank,
            target_modules="all-linear",
            fan_in_fan_out=any(isinstance(part, Conv1D) for part in model.modules()),
        )
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self._adapted: Any = peft.get_peft_model(model, config).eval()
        self._body, self._head = model.base_model, model.get_output_embeddings()
        self.device, self.width = model.device, self._head.in_features
        self.bfloat16 = has_fast_bfloat16(self.device.type)
        """Whether it trains in bfloat16. Its output layer never does: GPT-2's logits are large."""
        self.adapter = {n: p for n, p in self._adapted.named_parameters() if p.requires_grad}
        if weights is not None:
            self.load(weights)

    def weights(self) -> Weights:
        """A copy of the adapter, under the names that peft saves it by."""
        return {_saved(name): p.detach().clone() for name, p in self.adapter.items()}

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        """Replace the adapter."""
        shapes = {_saved(name): p.shape for name, p in self.adapter.items()}
        if shapes != {name: tensor.shape for name, tensor in weights.items()}:
            raise PolicyError(f"the generator's weights do not fit its base, {self.header.base}")
        for name, parameter in self.adapter.items():
            parameter.copy_(weights[_saved(name)])

    @contextmanager
    def using(self, weights: Weights) -> Iterator[None]:
        """Be another adapter for a while."""
        own = self.weights()
        self.load(weights)
        try:
            yield
        finally:
            self.load(own)

    def freeze(self) -> Generator:
        """Fold the adapter into the base, which writes faster and can learn no more."""
        self._adapted.merge_and_unload()
        return self

    def context(self, shown: tuple[str, str], message: str) -> Tokens:
        """What it reads: the condition's `cue`, the message's end, and the end of the turn."""
        tail = "" if self.header.blind else " " + message[-10 * MESSAGE_TOKENS :].strip()
        named = self._encode("<{} {}>".format(*shown))[:MESSAGE_TOKENS]
        return [*named, *self._encode(tail)[-MESSAGE_TOKENS:], self._end]

    def tokens(self, prompt: Prompt) -> Tokens:
        """What it would have to write for `prompt`."""
        return [*self._encode(prompt.before + (prompt.after and PLACE + prompt.after)), self._end]

    def prompt(self, condition: Condition, written: Tokens) -> Prompt:
        """What it wrote, in the user's turn. The system text is constant for the condition."""
        text = self.tokenizer.decode(
            written, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        before, _, after = text.replace("\ufffd", "").partition(PLACE)
        system = fill(self.header.systems.get(next(iter(condition.parts)), ""), condition)
        return Prompt(system, *(part if part.strip() else "" for part in (before, after)))

    @torch.no_grad()
    def write(
        self, contexts: Sequence[Tokens], seeds: Sequence[int], floor: float = 0
    ) -> list[Tokens]:
        """Sample a turn for each context, from the tokens at least `floor` as likely as the best.

        With no floor this is the model's own distribution, which is what PPO needs.
        """
        ids = self._padded(contexts, "left")
        mask = self._padded([[1] * len(context) for context in contexts], "left")
        positions, cache = (mask.cumsum(1) - 1).clamp(min=0), None
        rngs = [random.Random(seed) for seed in seeds]
        written: list[Tokens] = [[] for _ in contexts]
        for _ in range(self.header.prompt_tokens):
            state = self._body(
                input_ids=ids,
                attention_mask=mask,
                position_ids=positions,
                cache=cache,
                use_cache=True,
            )
            odds = self._head(state.last_hidden_state[:, -1]).softmax(1)
            mass = (odds * (odds >= floor * odds.amax(1, keepdim=True))).cumsum(1)
            draws = mass.new_tensor([[1 - rng.random()] for rng in rngs]) * mass[:, -1:]
            ids = torch.searchsorted(mass, draws)
            for turn, (token,) in zip(written, ids.tolist(), strict=True):
                if turn[-1:] != [self._end]:
                    turn.append(token)
            if all(turn[-1] == self._end for turn in written):
                break
            mask = torch.cat([mask, torch.ones_like(ids)], 1)
            positions, cache = positions[:, -1:] + 1, state.cache
        return written

    def review(
        self, contexts: Sequence[Tokens], written: Sequence[Tokens]
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Each written token's log-probability, the state that chose it, and which are real.

        All three are rows by written tokens: the contexts' own tokens are in none of them.
        """
        rows = [context + turn[:-1] for context, turn in zip(contexts, written, strict=True)]
        order, found = sorted(range(len(rows)), key=lambda row: len(rows[row])), {}
        for group in (order[at : at + _ALIKE] for at in range(0, len(order), _ALIKE)):
            ids = self._padded([rows[row] for row in group], "right")
            with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
                hidden = self._body(input_ids=ids, use_cache=False).last_hidden_state.float()
            for row, own in zip(group, hidden, strict=True):
                found[row] = own[len(contexts[row]) - 1 : len(rows[row])]
        states = pad_sequence([found[row] for row in range(len(rows))], batch_first=True)
        real = self._padded([[1] * len(turn) for turn in written], "right").bool()
        chosen = self._padded(written, "right")[real]
        surprise = torch.nn.functional.cross_entropy(
            self._head(states[real]), chosen, reduction="none"
        )
        return surprise.new_zeros(real.shape).masked_scatter(real, -surprise), states, real

    def _encode(self, text: str) -> Tokens:
        plain = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(well_formed(text), **plain)["input_ids"])

    def _padded(self, rows: Sequence[Tokens], side: str) -> torch.Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_side=side).to(self.device)


def _saved(name: str) -> str:
    return name.replace(".default.", ".")
