"""ONNX cases. `case` and `package` hold the handles, and import onnx only when one is loaded."""
