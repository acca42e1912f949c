"""Removes layers, and attention heads and feed-forward units by Optimal Brain Surgeon.

The method is that of Kurtic, Frantar and Alistarh, "ZipLM: Inference-Aware Structured Pruning of
Language Models".
"""

import torch


@torch.no_grad()
def prune(network, inputs, sizes):
    """Keep the layers in `sizes`, each with the `(heads, units)` that matter most on `inputs`."""
    layers = torch.nn.ModuleList(network.encoder.encoder.layer[number] for number in sizes)
    outputs = [part.output.dense for layer in layers for part in (layer.attention, layer)]
    products = dict.fromkeys(outputs, 0)

    def note(linear, given):
        states = torch.nn.functional.pad(given[0][0], (0, 1), value=1.0)  # the bias's input
        products[linear] += (states.T @ states).double()

    hooks = [linear.register_forward_pre_hook(note) for linear in outputs]
    for ids in inputs:
        network(ids[None])
    for hook in hooks:
        hook.remove()

    for layer, (heads, units) in zip(layers, sizes.values(), strict=True):
        own, merge = layer.attention.self, layer.attention.output.dense
        kept = drop_inputs(merge, products[merge], heads, own.attention_head_size)
        keep_outputs([own.query, own.key, own.value], kept)
        kept = drop_inputs(layer.output.dense, products[layer.output.dense], units, 1)
        keep_outputs([layer.intermediate.dense], kept)
    network.encoder.encoder.layer = layers


def drop_inputs(linear, products, count, width):
    """Keep `count` groups of `width` inputs, which make up for the rest. Return their numbers."""
    weight = torch.cat([linear.weight, linear.bias[:, None]], 1).double()
    inverse = torch.inverse(products + 1e-4 * products.diag().mean() * torch.eye(len(products)))
    groups = torch.arange(linear.weight.shape[1]).view(-1, width)
    while len(groups) > count:
        blocks = torch.inverse(inverse[groups[:, :, None], groups[:, None, :]])
        parts = weight.T[groups]
        least = (parts * (blocks @ parts)).sum((1, 2)).argmin()
        gone = groups[least]
        shift = blocks[least] @ inverse[gone]
        weight.addmm_(weight[:, gone], shift, alpha=-1)
        inverse.addmm_(inverse[:, gone], shift, alpha=-1)
        groups = groups[torch.arange(len(groups)) != least]
    kept = groups.flatten()
    linear.weight.data, linear.bias.data = weight[:, kept].float(), weight[:, -1].float()
    return kept


def keep_outputs(linears, kept):
    for linear in linears:
        linear.weight.data, linear.bias.data = linear.weight[kept], linear.bias[kept]
