"""MLIR modules as cases. The torch-onnx form is read back into an ONNX graph."""
