"""Writes a classifier as an int8 ONNX graph, and reads its weights back."""

import contextlib
import io
import logging
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic


def export_encoder(network: torch.nn.Module, target: Path) -> None:
    """Save a network from token ids to logits."""
    scratch = target.with_name("float.onnx")
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            program = torch.onnx.export(
                network,
                (torch.ones((1, 16), dtype=torch.long),),
                input_names=["input_ids"],
                dynamic_shapes=({1: torch.export.Dim.DYNAMIC},),
            )
        assert program is not None
        model = program.model_proto
        # The exporter's notes hold this machine's paths, and shapes that the quantizer rejects.
        graph = model.graph
        del graph.value_info[:]
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
            del part.metadata_props[:]
        onnx.save(model, scratch)
        # Seven bits for the weights: eight overflow on x86 processors without VNNI.
        quantize_dynamic(scratch, target, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
        scratch.unlink()
    finally:
        logging.disable(logging.NOTSET)


def restore_encoder(network: torch.nn.Module, source: Path) -> None:
    """Give a network the weights that were exported from one like it, to train on from there."""
    graph = onnx.load(source).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The layers' matrices have lost their names, and kept their order.
    products = [node.input[1] for node in graph.node if node.op_type == "MatMulInteger"]
    linear = (
        f"{name}.weight"
        for name, module in network.named_modules()
        if isinstance(module, torch.nn.Linear) and name.endswith(("query", "key", "value", "dense"))
        if "pooler" not in name
    )
    names = dict(zip(products, linear, strict=False))
    weights = dict(stored)
    for key in (key for key in stored if key.endswith("_quantized")):
        stem = key.removesuffix("_quantized")
        weight = (stored[key] - stored[f"{stem}_zero_point"].astype("f")) * stored[f"{stem}_scale"]
        name = names.get(key, stem.removesuffix("_Transposed"))
        weights[name] = weight if name == stem else weight.T
    for name, own in network.named_parameters():
        if name in weights:
            own.data = torch.tensor(weights[name]).contiguous()
