"""Which of a model's ops can be lowered, and how."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx

from harness.lowering.errors import InvalidModel, OpUse
from harness.lowering.onnx.legacy import rule_opset
from harness.lowering.onnx.protos import domain_of, node_name, op_name, opsets_of, subgraphs
from harness.lowering.onnx.registry import find_rule

FunctionKey = tuple[str, str, str]

_REASONS = {
    "com.microsoft.Tokenizer": "searching by regular expressions is not supported",
    "ImageDecoder": "image decoding is not supported",
}


def local_functions(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {(domain_of(function), function.name, function.overload): function for function in model.functions}


def function_key(node: onnx.NodeProto) -> FunctionKey:
    return domain_of(node), node.op_type, node.overload


@functools.cache
def find_schema(domain: str, op: str, opset: int) -> Any:
    try:
        return onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        return None


def _how(node: onnx.NodeProto, opset: int) -> tuple[str, str]:
    # `If` is lowered by the graph walk itself, since it may take the nodes after it into its branches.
    if op_name(node) == "If" or find_rule(domain_of(node), node.op_type, rule_opset(domain_of(node), opset)):
        return "rule", ""
    if op_name(node) in _REASONS:
        return "none", _REASONS[op_name(node)]
    if node.domain == "com.microsoft.nchwc":
        return "none", "its layout depends on the CPU that optimised the model: use ORT_ENABLE_EXTENDED"
    schema = find_schema(domain_of(node), node.op_type, opset)
    if schema is None and not domain_of(node):
        return "none", f"no such op in opset {opset}"
    if schema is None:
        return "none", "custom op: register a rule, see docs/custom-ops.md"
    if schema.has_function or schema.has_context_dependent_function:
        return "function", ""
    return "none", f"no rule for opset {opset}"


def onnx_op_support(model: onnx.ModelProto) -> list[OpUse]:
    """Every op type of a model, those in its subgraphs and in the functions that it calls included."""
    functions, visited = local_functions(model), set[FunctionKey]()
    firsts: dict[tuple[FunctionKey, int], OpUse] = {}

    def walk(
        nodes: Sequence[onnx.NodeProto], opsets: Mapping[str, int], callers: tuple[FunctionKey, ...]
    ) -> Iterator[OpUse]:
        for position, node in enumerate(nodes):
            key = function_key(node)
            opset = opsets.get(key[0], 1)
            if key in callers:
                raise InvalidModel(op_name(node), node_name(node, position), "the function calls itself")
            local = key in functions and not find_rule(*key[:2], opset)
            if (key, opset) not in firsts:
                how = ("function", "") if local else _how(node, opset)
                firsts[key, opset] = OpUse(op_name(node), 1, node_name(node, position), *how)
            yield firsts[key, opset]
            if local and key not in visited:
                visited.add(key)
                yield from walk(functions[key].node, {**opsets, **opsets_of(functions[key])}, (*callers, key))
            for graph in subgraphs(node):
                yield from walk(graph.node, opsets, callers)

    uses: dict[tuple[str, str], OpUse] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for use in walk(model.graph.node, opsets_of(model), ()):
        uses.setdefault((use.op, use.how), use)
        counts[use.op, use.how] += 1
    return sorted((replace(use, count=counts[key]) for key, use in uses.items()), key=lambda use: use.op)
