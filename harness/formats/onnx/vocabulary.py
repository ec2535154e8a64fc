"""The keys that a model looks its inputs up among, so that generated strings and maps are ones it knows."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import onnx

from harness.formats.onnx import graphs

_WORDS = ["alpha", "Beta", "gamma delta", ""]
_LISTS = ("cats_strings", "classes_strings", "keys_strings", "pool_strings", "stopwords", "string_vocabulary")


def words_for(
    graph: onnx.GraphProto, name: str, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Each column of an input draws on the lists of the nodes that it reaches, and on unknown words."""
    known, strict = _lists_by_column(graph, name, shape[-1] if shape else 1)
    texts = np.empty(shape or (1,), object)
    for column in range(texts.shape[-1]):
        choices = strict.get(column) or [*known[column], *_WORDS[: 1 if known[column] else None]]
        texts[..., column] = rng.choice(np.array(choices, object), texts.shape[:-1])
    return texts.reshape(shape)


def keys_for(graph: onnx.GraphProto, value: onnx.ValueInfoProto) -> np.ndarray:
    """Keys for a generated map: every second one of the keys that the model looks up in it."""
    strings = value.type.map_type.key_type == onnx.TensorProto.STRING
    readers = (node for node in graph.node if value.name in node.input)
    keys = [
        key for node in readers for key in (_listed(node) or graphs.attribute(node, "int64_vocabulary", []))
    ]
    return np.array(
        sorted({*keys[::2]} or (_WORDS if strings else range(3))), object if strings else np.int64
    )


def _listed(node: onnx.NodeProto) -> list[Any]:
    return [word.decode() for name in _LISTS for word in graphs.attribute(node, name, [])]


def _lists_by_column(
    graph: onnx.GraphProto, name: str, width: int
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """For each input column, the words that nodes compare it with.

    The second table has only the lists of nodes that fail on an unknown word.
    """
    stored = {tensor.name: tensor for tensor in graph.initializer}
    columns = {name: list(range(width))}
    known: dict[int, list[str]] = defaultdict(list)
    strict: dict[int, list[str]] = {}
    for node in graph.node:
        reached = [column for source in node.input for column in columns.get(source, ())]
        picks = node.op_type == "ArrayFeatureExtractor" or (
            node.op_type == "Gather" and graphs.attribute(node, "axis", 0) != 0
        )
        if reached and picks and node.input[1] in stored:
            indices = onnx.numpy_helper.to_array(stored[node.input[1]])
            reached = np.take(reached, indices.ravel(), mode="wrap").tolist()
        words = _listed(node)
        for column in reached if words else ():
            known[column] += words
            if graphs.attribute(node, "zeros", 1) == 0:
                strict[column] = words
        if not words or node.op_type == "StringNormalizer":
            columns |= {output: list(dict.fromkeys(reached)) for output in node.output}
    return known, strict
