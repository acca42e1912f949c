"""The fast local engine: Llama-style models in int8, on ONNX Runtime."""

from steerer.adapters.onnx.backend import OnnxBackend, fastest_backend

__all__ = ["OnnxBackend", "fastest_backend"]
