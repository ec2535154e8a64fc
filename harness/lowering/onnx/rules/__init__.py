"""Rules for ONNX ops. Every module here is imported before a model is lowered."""
