"""Whole models from a manifest. Listing them fetches nothing, and imports neither torch nor onnx."""
