"""The `onnx_contrib` suite: one-node models of onnxruntime's own ops and of ai.onnx.ml, written as tables."""
