"""The controller as C99, generated from the very graph that the ONNX file holds."""
