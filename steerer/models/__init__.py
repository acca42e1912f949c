"""The one home of models: hub files, loading, ONNX export and the encoder, and their cache."""
