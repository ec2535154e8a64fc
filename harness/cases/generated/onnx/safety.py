"""Keeps a node away from overflow, poles and ties, where correct compilers may give different answers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from harness.cases.generated.dice import Dice
from harness.cases.generated.onnx.numbers import as_real, kind_of, name_of
from harness.cases.generated.onnx.oracle import Agreed, Feeds, Rejected
from harness.cases.generated.stability import NOISE, is_moderate, is_rounded, is_steady, moved
from harness.core.case import Data
from harness.core.dtypes import BY_NAME

_MOST_ELEMENTS = 4096

# These give their operands' values, or others that every type holds exactly.
_EXACT = re.compile(
    r"Abs|Neg|Relu|Max|Min|Clip|Sign|Floor|Ceil|Round|Where|Identity|Reshape|Flatten|Squeeze|Unsqueeze|Expand"
    r"|Transpose|Concat.*|Split.*|Slice|Tile|Pad|Gather.*|Trilu|Compress|DepthToSpace|SpaceToDepth|Constant.*"
    r"|ReverseSequence|CenterCropPad|Reduce(Max|Min)|(Global)?MaxPool|MaxUnpool|TopK|Unique|OneHot|EyeLike"
    r"|Hardmax|Sequence(?!Map).*|Optional.*|TensorScatter|BitCast|Dropout"
)
# These round something that they compute themselves, so even exact operands can be near a tie.
_INNER_STEPS = re.compile(r"(Dynamic)?QuantizeLinear|QLinear.*|GridSample|NonMaxSuppression")
_JUMPS = re.compile(
    r"Floor|Ceil|Round|Sign|Mod|Shrink|ThresholdedRelu|Hardmax|Unique|TopK|GridSample|RoiAlign"
)
_CAN_OVERFLOW = re.compile(
    r"Add|Sub|Mul|Div|Pow|Neg|Abs|PRelu|Shrink|Cum.*|MatMul|Gemm|Einsum|Scatter.*|Col2Im|Reduce(?!Max|Min).*"
)


def noise_after(op: str, outputs: Sequence[Data], before: float) -> float:
    """Of the floats that a node gives. Zero means that they are exact."""
    own = (
        0.0 if _EXACT.fullmatch(op) else max((NOISE.get(name_of(x), 0) for x in _arrays(outputs)), default=0)
    )
    return max(own, before)


def check(op: str, agreed: Agreed, feeds: Feeds, noises: Mapping[str, float]) -> None:
    """Raises Rejected."""
    for array in _arrays(agreed.outputs):
        if array.size > _MOST_ELEMENTS:
            raise Rejected("too large")
        if kind_of(name_of(array)) == "float" and not is_moderate(array):
            raise Rejected("overflow or a pole")
    if _CAN_OVERFLOW.fullmatch(op):
        _check_integers(agreed, feeds)
    if op in ("Cast", "CastLike"):
        _check_cast(np.asarray(next(iter(feeds.values()))), np.asarray(agreed.outputs[0]))
    if _INNER_STEPS.fullmatch(op):
        floats = {name: NOISE.get(name_of(x), 0) for name, x in feeds.items() if isinstance(x, np.ndarray)}
        noises = {name: max(noise, noises.get(name, 0)) for name, noise in floats.items()}
    if any(noises.values()):
        _check_stable(op, agreed, feeds, noises)


def _arrays(values: Sequence[Data]) -> Iterator[np.ndarray]:
    for data in values:
        yield from data if isinstance(data, list) else [] if data is None else [data]


def _check_integers(agreed: Agreed, feeds: Feeds) -> None:
    """The result must be what it is in a signed 64-bit type, and far from that type's limits."""
    result = np.asarray(agreed.outputs[0])
    if kind_of(name_of(result)) not in ("int", "uint") or not result.size:
        return
    wide = {
        name: x.astype(np.int64) if isinstance(x, np.ndarray) and x.dtype == result.dtype else x
        for name, x in feeds.items()
    }
    exact = as_real(np.asarray(_rerun(agreed, wide)[0]))
    if not np.array_equal(exact, as_real(result)) or np.abs(exact).max() > 2**24:
        raise Rejected("overflow or a pole")


def _check_cast(source: np.ndarray, result: np.ndarray) -> None:
    """ONNX leaves open what becomes of a float that the integer type does not hold."""
    if kind_of(name_of(source)) == "float" and kind_of(name_of(result)) in ("int", "uint") and source.size:
        least, most = BY_NAME[name_of(result)].limits
        if not least <= as_real(source).min() <= as_real(source).max() <= most:
            raise Rejected("overflow or a pole")


def _check_stable(op: str, agreed: Agreed, feeds: Feeds, noises: Mapping[str, float]) -> None:
    """Moves the inexact operands by their noise, one way and then the other."""
    noise = max(noises.values())
    jumps = _JUMPS.fullmatch(op) or not all(map(is_rounded, _arrays(agreed.outputs)))
    # In 16 bits, a step of one is no larger than noise.
    if jumps and noise > NOISE["float32"] and not _INNER_STEPS.fullmatch(op) and op not in ("Shape", "Size"):
        raise Rejected("near a tie")
    unmoved = list(_arrays(_rerun(agreed, feeds)))
    for direction in (1, -1):
        shaken = {name: _moved(data, direction * noises.get(name, 0), name) for name, data in feeds.items()}
        results = list(_arrays(_rerun(agreed, shaken)))
        if len(results) != len(unmoved) or not all(map(partial(is_steady, noise), unmoved, results)):
            raise Rejected("near a tie")


def _moved(data: Data, noise: float, name: str) -> Data:
    if isinstance(data, list):
        return [moved(item, noise, Dice(name)) for item in data]
    return data if data is None else moved(data, noise, Dice(name))


def _rerun(agreed: Agreed, feeds: Feeds) -> list[Data]:
    try:
        return agreed.run(feeds)
    except Exception as error:  # each op has errors of its own
        raise Rejected("near a tie") from error
