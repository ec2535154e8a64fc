"""MLIR modules, and the torch-onnx form, which is read back into an ONNX graph."""
