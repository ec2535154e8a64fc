"""ONNX models as specimens."""
