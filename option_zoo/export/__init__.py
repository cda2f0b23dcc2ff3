"""A whole controller as one ONNX file: building it, checking it and running it."""
