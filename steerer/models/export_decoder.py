"""Writes a Llama-style model as an int8 ONNX graph whose key-value cache the caller owns."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

FAMILIES = ("llama",)
BLOCK = 64
"""Weights and activations are scaled in blocks of this many, so an outlier spoils only its own."""

_FUSED = {"MatMulNBits", "GroupQueryAttention", "QuickGelu"}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def constant(self, value: Any) -> str:
        name = f"weight{len(self.weights)}"
        array = value.numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        self.weights.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *inputs: str, outputs: list[str] | None = None, **settings: Any) -> str:
        outputs = outputs or [f"value{len(self.nodes)}"]
        domain = "com.microsoft" if kind in _FUSED else ""
        self.nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **settings))
        return outputs[0]

    def norm(self, x: str, layer: Any) -> str:
        scale = self.constant(layer.weight)
        return self.op("SimplifiedLayerNormalization", x, scale, epsilon=layer.variance_epsilon)

    def linear(self, x: str, *layers: Any) -> str:
        """One product for several layers that share an input."""
        weight = torch.cat([layer.weight for layer in layers])
        rows, columns = weight.shape
        blocks = torch.nn.functional.pad(weight, (0, -columns % BLOCK)).view(rows, -1, BLOCK)
        scales = blocks.abs().amax(2).clamp(min=1e-12) / 127
        stored = ((blocks / scales[..., None]).round() + 128).to(torch.uint8)
        y = self.op(
            "MatMulNBits",
            *(x, self.constant(stored), self.constant(scales)),
            K=columns,
            N=rows,
            bits=8,
            block_size=BLOCK,
            accuracy_level=4,
        )
        if layers[0].bias is None:
            return y
        return self.op("Add", y, self.constant(torch.cat([layer.bias for layer in layers])))


@torch.no_grad()
def export_decoder(model: Any, context: int, path: Path) -> None:
    """Save `model`, which is in float32 on the CPU.

    Inputs: `ids` (rows by tokens), `last` (each row's last position), `total` (the longest row),
    `k`, and `past0`, `past1`, ... (keys and values by turns). Outputs: the `k` best next `tokens`,
    their `logits`, and each `present`, which must be bound to the same memory as its `past`.
    """
    config, body, graph = model.config, model.model, _Graph()
    angles = body.rotary_emb(torch.zeros(1), torch.arange(context)[None])
    cos, sin = (graph.constant(a[0, :, : config.head_dim // 2].contiguous()) for a in angles)

    x = graph.op("Gather", graph.constant(body.embed_tokens.weight), "ids")
    for number, layer in enumerate(body.layers):
        attention, mlp, slots = layer.self_attn, layer.mlp, (2 * number, 2 * number + 1)
        normed = graph.norm(x, layer.input_layernorm)
        attended = graph.op(
            "GroupQueryAttention",
            graph.linear(normed, attention.q_proj, attention.k_proj, attention.v_proj),
            *("", "", *(f"past{slot}" for slot in slots), "last", "total", cos, sin),
            outputs=[f"attended{number}", *(f"present{slot}" for slot in slots)],
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        if number == len(body.layers) - 1:  # from here on, only the last token matters
            last = graph.constant([-1])
            x, attended = (graph.op("Gather", value, last, axis=1) for value in (x, attended))
        x = graph.op("Add", x, graph.linear(attended, attention.o_proj))
        normed = graph.norm(x, layer.post_attention_layernorm)
        gate = graph.op("QuickGelu", graph.linear(normed, mlp.gate_proj), alpha=1.0)  # SiLU
        inner = graph.op("Mul", gate, graph.linear(normed, mlp.up_proj))
        x = graph.op("Add", x, graph.linear(inner, mlp.down_proj))
    scores = graph.linear(graph.norm(x, body.norm), model.lm_head)
    graph.op("TopK", scores, "k", outputs=["logits", "tokens"])

    value, caches = helper.make_tensor_value_info, range(2 * len(body.layers))
    cache = ["rows", config.num_key_value_heads, "room", config.head_dim]
    inputs = [
        value("ids", TensorProto.INT64, ["rows", "length"]),
        value("last", TensorProto.INT32, ["rows"]),
        value("total", TensorProto.INT32, [1]),
        value("k", TensorProto.INT64, [1]),
        *(value(f"past{slot}", TensorProto.FLOAT, cache) for slot in caches),
    ]
    outputs = [
        value("logits", TensorProto.FLOAT, None),
        value("tokens", TensorProto.INT64, None),
        *(value(f"present{slot}", TensorProto.FLOAT, None) for slot in caches),
    ]
    whole = helper.make_model(
        helper.make_graph(graph.nodes, "decoder", inputs, outputs),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    whole.graph.initializer.extend(graph.weights)
    onnx.save(whole, path, save_as_external_data=True, location="weights.bin")
