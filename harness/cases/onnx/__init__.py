"""The cases that come with the onnx package."""
