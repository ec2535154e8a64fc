"""ONNX models. Importing this package, and its handles, does not import onnx."""
