"""A run as a SavedModel or an ONNX graph, their checks, and the TensorFlow backends."""
