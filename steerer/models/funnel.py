"""Runs a BERT encoder on fewer tokens in its upper layers, as Funnel-Transformer does."""

from collections.abc import Iterable
from typing import Any

import torch


def through(layers: Iterable[Any], states: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    """The states after these layers. `mask` is 0 for padding."""
    bias = None if mask is None else (mask[:, None, None, :] == 0) * -1e4
    for layer in layers:
        states = layer(states, bias)
    return states


def halved(
    states: torch.Tensor, mask: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The mean of each two neighbouring tokens, and the mask for them."""
    if mask is None:
        return _pairs(states), None
    weights = (mask > 0).float()[..., None]
    present = _pairs(weights)
    return _pairs(states * weights) / present.clamp(min=0.5), (present[..., 0] > 0).long()


def _pairs(states: torch.Tensor) -> torch.Tensor:
    """Slices, which ONNX Runtime takes faster than pooling. An odd token pairs with itself."""
    states = torch.cat([states, states[:, -1:]], 1)
    return (states[:, :-1:2] + states[:, 1::2]) / 2
