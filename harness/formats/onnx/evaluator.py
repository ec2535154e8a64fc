"""`onnx.reference`, mended where it strays from the spec in a way that would blame a compiler."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_cast import cast_to

_Run: TypeAlias = Callable[..., tuple[Any, ...]]


class Evaluator(ReferenceEvaluator):
    """Bodies and functions are run by evaluators of the same class, so the mends hold there too."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        for node in self.rt_nodes_:
            if not node.onnx_node.domain:
                if mend := _MENDS.get(node.op_type):
                    node._run = partial(mend, node._run)
                if node.op_type == "GridSample":
                    node._gs_denormalize_coordinates = partial(_coordinates, node)
            node._run = partial(_widening, node._run)


def _widening(run: _Run, /, *inputs: Any, **attributes: Any) -> tuple[Any, ...]:
    """Arithmetic among float32 attributes would round where the node is float64."""
    if inputs and isinstance(inputs[0], np.ndarray) and inputs[0].dtype == np.float64:
        attributes = {k: np.float64(v) if isinstance(v, np.float32) else v for k, v in attributes.items()}
    return run(*inputs, **attributes)


def _erf(run: _Run, x: np.ndarray, **attributes: Any) -> tuple[Any, ...]:
    """Its own gives float32."""
    if x.dtype != np.float64:
        return run(x, **attributes)
    return (np.asarray(np.vectorize(math.erf, otypes="d")(x)),)


def _gelu(run: _Run, x: np.ndarray, **attributes: Any) -> tuple[Any, ...]:
    """The constants in the op's body are float32."""
    if x.dtype != np.float64:
        return run(x, **attributes)
    if attributes.get("approximate") == "tanh":
        return (np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))),)
    return (np.asarray(x / 2 * np.vectorize(math.erfc, otypes="d")(-x / math.sqrt(2))),)


def _hard_swish(run: _Run, x: np.ndarray, **attributes: Any) -> tuple[Any, ...]:
    """The sixth in the op's body is float32."""
    if x.dtype != np.float64:
        return run(x, **attributes)
    return (np.asarray(x * np.clip(x / 6 + 0.5, 0, 1)),)


def _coordinates(node: Any, n: np.ndarray, dims: tuple[int, ...], align_corners: bool) -> np.ndarray:
    """Its own are float32, whatever the grid is."""
    places = [node._gs_denormalize(at, size, align_corners) for at, size in zip(n, dims, strict=True)]
    return np.array(places, np.float64 if n.dtype == np.float64 else np.float32)


def _pool(run: _Run, x: np.ndarray, **attributes: Any) -> tuple[Any, ...]:
    """With SAME_LOWER, its MaxPool rounds the output's size down and pads at the wrong end."""
    if attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):
        sizes, kernel = np.array(x.shape[2:]), np.array(attributes["kernel_shape"])
        strides, dilations = (np.array(attributes.get(name) or 1) for name in ("strides", "dilations"))
        total = np.maximum((sizes - 1) // strides * strides + (kernel - 1) * dilations + 1 - sizes, 0)
        before = (total + (attributes["auto_pad"] == "SAME_LOWER")) // 2
        if (strides > 1).any() or (dilations > 1).any():
            pads = [*before.tolist(), *(total - before).tolist()]
            attributes |= {"auto_pad": "NOTSET", "pads": pads, "ceil_mode": 0}
    return run(x, **attributes)


def _trilu(run: _Run, x: np.ndarray, *k: Any, **attributes: Any) -> tuple[Any, ...]:
    """It fills strings with the number 0."""
    if x.dtype != object:
        return run(x, *k, **attributes)
    [kept] = run(np.ones(x.shape, bool), *k, **attributes)
    return (np.where(kept, x, ""),)


def _cast_like(run: _Run, x: np.ndarray, like: np.ndarray, **attributes: Any) -> tuple[Any, ...]:
    """Its own fails on `round_mode`, or takes no notice of it."""
    if "round_mode" not in attributes:
        return run(x, like, **attributes)
    return (cast_to(x, helper.np_dtype_to_tensor_dtype(like.dtype), **attributes),)


_MENDS: dict[str, _Run] = {
    "CastLike": _cast_like,
    "Erf": _erf,
    "Gelu": _gelu,
    "HardSwish": _hard_swish,
    "MaxPool": _pool,
    "Trilu": _trilu,
}
