"""Proximal policy optimisation (Schulman et al.). An episode is a prompt; an action is a token."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from steerer.policies.generator.file import Weights
from steerer.policies.generator.model import Generator, Tokens

CLIP = 0.2
EPOCHS, MINIBATCH = 2, 16
KL_COST = 0.03
LAMBDA = 0.95
MOST_KL_A_STEP, HALVINGS = 3.0, 5
VALUE_WEIGHT, VALUE_RATE = 0.5, 1e-3


def estimate_advantages(rewards: Tensor, values: Tensor) -> Tensor:
    """Generalised advantage estimation, undiscounted. Both are zero past an episode's end."""
    following = torch.nn.functional.pad(values[:, 1:], (0, 1))
    advantages = rewards + following - values
    for at in reversed(range(advantages.shape[1] - 1)):
        advantages[:, at] += LAMBDA * advantages[:, at + 1]
    return advantages


class PPO:
    """Trains a generator's adapter, and holds it near what it was at the start."""

    def __init__(self, generator: Generator, rate: float) -> None:
        self.generator, self.start = generator, generator.weights()
        self._value_head = torch.zeros(generator.width + 1, device=generator.device)
        self._value_head.requires_grad_()
        adapter: dict[str, Any] = {"params": list(generator.adapter.values()), "lr": rate}
        self._optimiser = torch.optim.Adam([adapter, {"params": [self._value_head]}], VALUE_RATE)

    def update(
        self,
        contexts: Sequence[Tokens],
        written: Sequence[Tokens],
        scores: Sequence[float],
        rng: random.Random,
    ) -> dict[str, float]:
        """Learn from prompts that the generator has just written, and say how that went."""
        generator = self.generator
        with torch.no_grad():
            old, states, real = generator.review(contexts, written)
            values = self._values(states) * real
            with generator.using(self.start):
                kl = old - generator.review(contexts, written)[0]

        # Every token pays for its KL divergence from the start, and the last one earns the score.
        rewards = -KL_COST * kl
        rewards[range(len(scores)), real.sum(1) - 1] += rewards.new_tensor(scores)
        advantages = estimate_advantages(rewards, values)
        returns = advantages + values
        unexplained = (returns - values)[real].var(correction=0)
        spread = returns[real].var(correction=0)
        # The floor keeps a batch with equal scores from having its noise scaled up into a signal.
        advantages = (advantages - advantages[real].mean()) / advantages[real].std(
            correction=0
        ).clamp(min=0.05)

        clipped, before = [], generator.weights()
        for _ in range(EPOCHS):
            order = rng.sample(range(len(scores)), len(scores))
            for rows in (order[at : at + MINIBATCH] for at in range(0, len(order), MINIBATCH)):
                new, states, own = generator.review(
                    [contexts[row] for row in rows], [written[row] for row in rows]
                )
                was, advantage, target = (x[rows][real[rows]] for x in (old, advantages, returns))
                ratio = (new[own] - was).exp()
                objective = torch.min(
                    ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage
                ).mean()
                error = (self._values(states[own]) - target).square().mean()

                self._optimiser.zero_grad()
                (VALUE_WEIGHT * error - objective).backward()
                torch.nn.utils.clip_grad_norm_(generator.adapter.values(), 1)
                self._optimiser.step()
                clipped.append(((ratio - 1).abs() > CLIP).float().mean().item())

        # Clipping does not bound Adam's stride. One that takes prompts far away is shortened.
        with torch.no_grad():
            for _ in range(HALVINGS):
                if (old - generator.review(contexts, written)[0]).sum(1).mean() < MOST_KL_A_STEP:
                    break
                generator.load({n: (t + before[n]) / 2 for n, t in generator.weights().items()})
        return {
            "kl": kl.sum(1).mean().item(),
            "clip_fraction": fmean(clipped),
            "explained_variance": (1 - unexplained / spread).item() if spread else 0.0,
        }

    def _values(self, states: Tensor) -> Tensor:
        """The value head reads the generator's states and does not bend them to its own ends."""
        features = torch.nn.functional.normalize(states.detach(), dim=-1)
        return features @ self._value_head[1:] + self._value_head[0]

    def state(self) -> Weights:
        """All that a stopped run needs in order to go on."""
        parts = {"start": self.start, "adapter": self.generator.weights()}
        parts |= {str(n): moments for n, moments in self._optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": t for part, own in parts.items() for name, t in own.items()}
        return tensors | {"value/head": self._value_head}

    @torch.no_grad()
    def restore(self, state: Weights) -> None:
        """Go on from `state`."""
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        self.start = parts.pop("start")
        self.generator.load(parts.pop("adapter"))
        self._value_head.copy_(parts.pop("value")["head"])
        moments = {int(number): own for number, own in parts.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
