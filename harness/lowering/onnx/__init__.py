"""The ONNX importer. Rules are in `rules/`, a file to a family of ops; `rule` registers one more."""

from harness.lowering.onnx.registry import Node, rule

__all__ = ["Node", "rule"]
