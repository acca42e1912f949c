"""Supervised training on prompts that scored well in a search. It makes no call to the bot."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import torch

from steerer.evaluation.samples import Sample
from steerer.learning.split import by_kind
from steerer.policies.generator.model import Generator, Tokens, cue
from steerer.policies.instruction.file import Entry, policy_file
from steerer.policies.instruction.policy import InstructionPolicy
from steerer.types.conditions import Condition
from steerer.types.errors import PolicyError
from steerer.types.messages import Prompt
from steerer.utils.progress import progress_bar

BATCH, RATE = 16, 2e-3
LEAST_STEPS, STEPS_A_CONDITION, MOST_STEPS = 60, 5, 300
RENAMED = 0.4
"""The share of examples whose condition takes a random name, so that new names get copied too."""


def check_teachable(generator: Generator, entries: Mapping[Condition, Entry]) -> None:
    """Refuse prompts that the generator could not write."""
    most = generator.header.prompt_tokens
    for condition, entry in entries.items():
        if not entry.turns:
            raise PolicyError(
                f"the warm start has only a system prompt for {condition}, and a generator writes "
                "in the user's turn: give one from steerer evolve, or none"
            )
        prompts = (
            Prompt("", turn.before, turn.after, opening and f"{opening} {lead_in}").dictated()
            for turn in entry.turns
            for opening in turn.openings or [""]
            for lead_in in turn.lead_in or [""]
        )
        if any(len(generator.tokens(prompt)) > most for prompt in prompts):
            raise PolicyError(f"a warm start's prompt for {condition} is over {most} tokens long")


def imitate(
    generator: Generator,
    entries: Mapping[Condition, Entry],
    samples: Sequence[Sample],
    seed: int,
    progress: bool,
) -> None:
    """Teach `generator` to write the prompts of `entries`."""
    steps = min(MOST_STEPS, LEAST_STEPS + STEPS_A_CONDITION * len(entries))
    optimiser = torch.optim.Adam(generator.adapter.values(), RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 10, 1, 2 * (1 - step / steps))
    )
    examples = _examples(generator, entries, samples, random.Random(seed))
    with progress_bar(steps, "warm start", "step", shown=progress) as bar:
        for _ in range(steps):
            contexts, turns = zip(*islice(examples, BATCH), strict=True)
            likelihoods, _, real = generator.review(contexts, turns)
            loss = -likelihoods[real].mean()
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(generator.adapter.values(), 1)
            optimiser.step()
            schedule.step()
            bar.set_postfix_str(f"loss {loss.item():.2f}")
            bar.update(1)


def _examples(
    generator: Generator,
    entries: Mapping[Condition, Entry],
    samples: Sequence[Sample],
    rng: random.Random,
) -> Iterator[tuple[Tokens, Tokens]]:
    """Endless contexts and prompts, half for questions."""
    teacher, conditions = InstructionPolicy(policy_file(entries)), list(entries)
    kinds = list(by_kind(samples, BATCH * MOST_STEPS // 2).values())
    pieces = sorted(generator.tokenizer.get_vocab())
    names = re.findall(r"\b[a-z]{4,}\b", " ".join(p[1:] for p in pieces if not p[0].isascii()))

    def example() -> tuple[Tokens, Tokens]:
        condition, sample = rng.choice(conditions), rng.choice(rng.choice(kinds))
        prompt = teacher.prompt(condition, sample.messages, rng.getrandbits(16)).dictated()
        (verb, name), texts = cue(condition), [prompt.before, prompt.after]
        named = re.compile(rf"\b{re.escape(name)}\b")
        if names and any(map(named.search, texts)) and rng.random() < RENAMED:
            name = "".join(rng.choices(names, k=rng.choice([1, 1, 2])))
            texts = [named.sub(name, text) for text in texts]
        return generator.context((verb, name), sample.text), generator.tokens(Prompt("", *texts))

    while True:
        yield example()
