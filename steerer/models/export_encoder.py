"""Writes a classifier as an int8 ONNX graph."""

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
