"""Writes a Llama-style model as an int8 ONNX graph whose key-value cache the caller owns.

Weights are scaled for each output, and activations for each token, so every product is a plain
integer one, which all processors do fast, and which no other row of a batch can change. Outliers
would spoil such wide scales, so both sides are first turned by a Hadamard matrix, which spreads
them (Ashkboos et al., "QuaRot: Outlier-Free 4-Bit Inference in Rotated LLMs").
"""

import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
_FIXED_ROTATIONS = ("default", "linear", "llama3", "yarn")
_FUSED = {"MatMulIntegerToFloat", "GroupQueryAttention", "QuickGelu"}
_WEIGHTS, _PAGE = "weights.bin", 4096
_BLOCK = 64
"""How many inputs are turned together."""
_SLICE = 4096
"""How many rows of a matrix are in float32 at a time."""


def obstacle(config: Any) -> str | None:
    """Why a model of this config cannot be written, if it cannot."""
    if config.model_type not in FAMILIES:
        return f"it is a {config.model_type} model, and none of {', '.join(FAMILIES)}"
    if config.hidden_act != "silu":
        return f"its activation is {config.hidden_act}"
    if (rotation := config.rope_parameters["rope_type"]) not in _FIXED_ROTATIONS:
        return f"its positions are encoded by {rotation}"
    if getattr(config, "quantization_config", None):
        return "it is quantized already"
    return None


class _Graph:
    """Large constants go straight to `file`, so that a model is never in memory twice."""

    def __init__(self, file: BinaryIO) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._file = file

    def constant(self, value: Any) -> str:
        name = f"weight{len(self.weights)}"
        array = value.numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        tensor = numpy_helper.from_array(array, name) if array.nbytes < _PAGE else self._put(array)
        tensor.name = name
        self.weights.append(tensor)
        return name

    def _put(self, array: Any) -> onnx.TensorProto:
        offset = self._file.seek(-self._file.tell() % _PAGE, 1)
        self._file.write(np.ascontiguousarray(array).data)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(dims=array.shape, data_type=kind, data_location=TensorProto.EXTERNAL)
        for key, value in {"location": _WEIGHTS, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor

    def op(self, kind: str, *inputs: str, outputs: list[str] | None = None, **settings: Any) -> str:
        outputs = outputs or [f"value{len(self.nodes)}"]
        domain = "com.microsoft" if kind in _FUSED else ""
        self.nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **settings))
        return outputs[0]

    def in_parts(self, x: str, size: int) -> str:
        return self.op("Reshape", x, self.constant([0, 0, -1, size]))

    def joined(self, x: str) -> str:
        return self.op("Reshape", x, self.constant([0, 0, -1]))

    def norm(self, x: str, layer: Any) -> str:
        scale = self.constant(layer.weight.float())
        return self.op("SimplifiedLayerNormalization", x, scale, epsilon=layer.variance_epsilon)

    def linear(self, x: str, *layers: Any) -> list[str]:
        """The outputs of layers that share an input."""
        turn = _hadamard(math.gcd(_BLOCK, layers[0].in_features))
        x = self.joined(self.op("MatMul", self.in_parts(x, len(turn)), self.constant(turn)))
        top = self.op("ReduceMax", self.op("Abs", x), self.constant([-1]))
        top = self.op("Add", top, self.constant(np.float32(1e-20)))
        step, zero = self.constant(np.float32(1 / 127)), self.constant(np.uint8(128))
        x = self.op("QuantizeLinear", self.op("Div", x, top), step, zero)
        outputs = []
        for layer in layers:
            stored, scales = map(self.constant, _quantized(layer.weight, turn))
            y = self.op("Mul", self.op("MatMulIntegerToFloat", x, stored, step, scales, zero), top)
            if layer.bias is not None:
                y = self.op("Add", y, self.constant(layer.bias.float()))
            outputs.append(y)
        return outputs


def _hadamard(size: int) -> torch.Tensor:
    """An orthogonal matrix whose entries are all of one size. `size` is a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)


def _quantized(weight: torch.Tensor, turn: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The turned weights in int8, as inputs by outputs, and each output's scale.

    AVX2 adds the products of two neighbours in 16 bits, so their sum is kept within int8 too.
    """
    stored, scales = [], []
    for rows in weight.split(_SLICE):
        turned = (rows.float().reshape(-1, len(turn)) @ turn).view(rows.shape)
        pairs = turned[:, :-1:2] + turned[:, 1::2]
        scales.append(torch.cat([turned, pairs], 1).abs().amax(1).clamp(min=1e-12) / 127)
        stored.append((turned / scales[-1][:, None]).round().to(torch.int8))
    return torch.cat(stored).T.contiguous(), torch.cat(scales)


def export_decoder(model: Any, context: int, path: Path) -> None:
    """Save `model`, which is on the CPU, in any precision.

    Inputs: `ids` (rows by tokens), `last` (each row's last position), `total` (the longest row),
    and `past0`, `past1`, ... (keys and values by turns). Outputs: the next token's `logits`, and
    each `present`, which must be bound to the same memory as its `past`.
    """
    with path.with_name(_WEIGHTS).open("wb") as file, torch.no_grad():
        _add_model(graph := _Graph(file), model, context)
    value, caches = helper.make_tensor_value_info, range(2 * len(model.model.layers))
    width = model.model.layers[0].self_attn.head_dim
    cache = ["rows", model.config.num_key_value_heads, "room", width]
    inputs = [
        value("ids", TensorProto.INT64, ["rows", "length"]),
        value("last", TensorProto.INT32, ["rows"]),
        value("total", TensorProto.INT32, [1]),
        *(value(f"past{slot}", TensorProto.FLOAT, cache) for slot in caches),
    ]
    outputs = [
        value("logits", TensorProto.FLOAT, None),
        *(value(f"present{slot}", TensorProto.FLOAT, None) for slot in caches),
    ]
    whole = helper.make_model(
        helper.make_graph(graph.nodes, "decoder", inputs, outputs, graph.weights),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    path.write_bytes(whole.SerializeToString())


def _add_model(graph: _Graph, model: Any, context: int) -> None:
    config, body = model.config, model.model
    width = body.layers[0].self_attn.head_dim
    angles = body.rotary_emb(torch.zeros(1), torch.arange(context)[None])
    cos, sin = (graph.constant(a[0, :, : width // 2]) for a in angles)

    x = graph.op("Gather", graph.constant(body.embed_tokens.weight.half().detach()), "ids")
    x = graph.op("Cast", x, to=TensorProto.FLOAT)
    for number, layer in enumerate(body.layers):
        attention, mlp, slots = layer.self_attn, layer.mlp, (2 * number, 2 * number + 1)
        normed = graph.norm(x, layer.input_layernorm)
        q, k, v = graph.linear(normed, attention.q_proj, attention.k_proj, attention.v_proj)
        if hasattr(attention, "q_norm"):
            q = graph.joined(graph.norm(graph.in_parts(q, width), attention.q_norm))
            k = graph.joined(graph.norm(graph.in_parts(k, width), attention.k_norm))
        attended = graph.op(
            "GroupQueryAttention",
            *(q, k, v, *(f"past{slot}" for slot in slots), "last", "total", cos, sin),
            outputs=[f"attended{number}", *(f"present{slot}" for slot in slots)],
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        if number == len(body.layers) - 1:  # from here on, only the last token matters
            last = graph.constant([-1])
            x, attended = (graph.op("Gather", value, last, axis=1) for value in (x, attended))
        x = graph.op("Add", x, *graph.linear(attended, attention.o_proj))
        normed = graph.norm(x, layer.post_attention_layernorm)
        gate, up = graph.linear(normed, mlp.gate_proj, mlp.up_proj)
        inner = graph.op("Mul", graph.op("QuickGelu", gate, alpha=1.0), up)  # SiLU
        x = graph.op("Add", x, *graph.linear(inner, mlp.down_proj))
    graph.op("Identity", *graph.linear(graph.norm(x, body.norm), model.lm_head), outputs=["logits"])
