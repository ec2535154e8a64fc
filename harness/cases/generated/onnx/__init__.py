"""Generated ONNX models. Each node is run as it is drawn, so a graph is valid by construction."""
