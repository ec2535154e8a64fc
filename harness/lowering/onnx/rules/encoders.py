"""The ai.onnx.ml ops that look keys up: encoders of labels and categories, and the ops on maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from harness.lowering.core.builder import current
from harness.lowering.core.creation import constant, full, grid
from harness.lowering.core.dims import equal
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import with_shape
from harness.lowering.core.ordering import argsort
from harness.lowering.core.reduction import reduce_min
from harness.lowering.core.scatter import scatter
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import rule
from harness.lowering.onnx.rules import text
from harness.lowering.onnx.rules.features import ML, as_rows, known
from harness.lowering.onnx.strings import Elements, Map, Strings, find, listed, moved, pick


def _translated(
    x: Elements, keys: Sequence[object] | np.ndarray, values: Elements, default: object
) -> Elements:
    if len(keys) != values.shape[0]:
        raise Malformed(f"{len(keys)} keys for {values.shape[0]} values")
    return pick(values, find(x, keys), default)


@rule("CategoryMapper", domain=ML)
def category_mapper(
    x: Elements,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Elements:
    if isinstance(x, Strings):
        return _translated(x, cats_strings, constant(cats_int64s, int64), default_int64)
    return _translated(x, cats_int64s, Strings.constant(cats_strings), default_string)


@rule("LabelEncoder", domain=ML)
def label_encoder(
    x: Elements,
    *,
    keys_tensor: Elements | None = None,
    keys_floats: Sequence[float] = (),
    keys_int64s: Sequence[int] = (),
    keys_strings: Sequence[str] = (),
    values_tensor: Elements | None = None,
    values_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    values_strings: Sequence[str] = (),
    default_tensor: Elements | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "_Unused",
    classes_strings: Sequence[str] = (),
) -> Elements:
    if classes_strings:  # opset 1 translates between strings and their positions, either way
        both: dict[str, Any] = {"cats_strings": classes_strings, "cats_int64s": range(len(classes_strings))}
        return category_mapper(x, **both, default_int64=default_int64, default_string=default_string)
    keys = (
        (keys_strings or keys_floats or keys_int64s) if keys_tensor is None else known(keys_tensor, float32)
    )
    if values_tensor is not None:
        values = listed(known(values_tensor, float32))
    else:
        values = listed(
            values_strings or known(values_floats or values_int64s, float32 if values_floats else int64)
        )
    default: object = default_string
    if default_tensor is not None:
        [default] = known(default_tensor, float32).tolist()
    elif isinstance(values, Tensor):
        default = default_float if values.dtype.is_float else default_int64
    return _translated(x, keys, values, default)


@rule("OneHotEncoder", domain=ML)
def one_hot_encoder(
    x: Elements, *, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> Tensor:
    categories = cats_strings or cats_int64s
    position = find(x if isinstance(x, Strings) else x.to(int64), categories).settled()
    if not zeros:
        current().require(reduce_min(position).item() >= 0, "a value is in none of the categories")
    return (position[..., None] == grid((*x.shape, len(categories)))[-1]).to(float32)


@rule("ZipMap", domain=ML)
def zip_map(
    x: Tensor, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> Map:
    labels, rows = classlabels_strings or classlabels_int64s, as_rows(x)
    current().require(equal(rows.shape[1], len(labels)), "there is not one label for each column")
    return Map(listed(labels), with_shape(rows, (rows.shape[0], len(labels))))


def _one_map(x: Map) -> None:
    if not isinstance(x, Map) or len(x.values.shape) != 1:
        raise Malformed("its input must be a map")


def _spread(values: Elements, places: Tensor, size: int, blank: str) -> Elements:
    """One row, with each value at its place. Between them are zeros, or `blank` for strings."""
    source = scatter(full([size], -1, int64), [places], places.iota(0))
    return pick(values, source[None], blank if isinstance(values, Strings) else 0)


@rule("DictVectorizer", domain=ML)
def dict_vectorizer(
    x: Map, *, int64_vocabulary: Sequence[int] = (), string_vocabulary: Sequence[str] = ()
) -> Elements:
    _one_map(x)
    vocabulary = string_vocabulary or int64_vocabulary
    return _spread(x.values, find(x.keys, vocabulary), len(vocabulary), "")


@rule("CastMap", domain=ML)
def cast_map(x: Map, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1) -> Elements:
    _one_map(x)
    if cast_to not in ("TO_FLOAT", "TO_INT64", "TO_STRING") or not isinstance(x.keys, Tensor):
        raise Malformed("it takes integer keys, and cast_to is TO_FLOAT, TO_INT64 or TO_STRING")
    if isinstance(x.values, Strings) or cast_to == "TO_STRING":
        values = text.cast(x.values, to=onnx.TensorProto.DataType.Value(cast_to.removeprefix("TO_")))
    else:
        values = x.values.to(float32 if cast_to == "TO_FLOAT" else int64)
    if map_form == "DENSE":
        order = argsort(x.keys)
        return moved(values, lambda items: take(items, order)[None])
    return _spread(values, x.keys, max_map, "0.f")  # as onnxruntime pads
