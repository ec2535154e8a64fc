"""Feature extraction and preprocessing: ai.onnx.ml's transformers, and TfIdfVectorizer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.lowering.core.creation import as_tensor, constant, full, grid
from harness.lowering.core.dims import product
from harness.lowering.core.dtypes import DType, bool_, float32, int32, int64
from harness.lowering.core.elementwise import add, is_nan, minimum, where
from harness.lowering.core.functions import sqrt
from harness.lowering.core.indexing import index_select, take
from harness.lowering.core.layout import flatten, swap_axes
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.scatter import scatter
from harness.lowering.core.slicing import concat, pad
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import rule
from harness.lowering.onnx.strings import Elements, Strings, find

ML = "ai.onnx.ml"


def as_rows(x: Tensor) -> Tensor:
    """A matrix with a row for each sample. A vector is one sample."""
    return x.reshape((1, x.size) if x.rank < 2 else (x.shape[0], product(x.shape[1:])))


def known(values: Elements | Sequence[Any], dtype: DType) -> np.ndarray:
    """An attribute that is a list of this type, or a tensor of its own."""
    if isinstance(values, Strings):
        return values.known()
    array = values.constant() if isinstance(values, Tensor) else np.array(values, dtype.numpy)
    assert array is not None
    return array.reshape(-1)


def _same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (is_nan(a) & is_nan(b))


@rule("ArrayFeatureExtractor", domain=ML)
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    return index_select(x[None] if x.rank == 1 else x, flatten(indices), -1)


@rule("Binarizer", domain=ML)
def binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (x > threshold).to(x.dtype)


@rule("Scaler", domain=ML)
def scaler(x: Tensor, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> Tensor:
    shift, factor = (constant(values, float32).expand(x.shape) for values in (offset, scale))
    return ((x - shift) * factor).to(float32)


@rule("Normalizer", domain=ML)
def normalizer(x: Tensor, *, norm: str = "MAX") -> Tensor:
    x = x.to(float32)
    if norm not in ("MAX", "L1", "L2"):
        raise Malformed(f"unknown norm {norm!r}")
    if norm == "L2":
        size = sqrt(reduce_sum(x * x, -1, keepdims=True))
    else:
        size = reduce_max(x, -1, keepdims=True) if norm == "MAX" else reduce_sum(abs(x), -1, keepdims=True)
    return where(size == 0, x, x / size)


@rule("Imputer", domain=ML)
def imputer(
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    missing = as_tensor(replaced_value_float if x.dtype.is_float else replaced_value_int64, x.dtype)
    imputed = constant(imputed_value_floats if x.dtype.is_float else imputed_value_int64s, x.dtype)
    return where(_same(x, missing), imputed.expand(x.shape), x)


@rule("FeatureVectorizer", domain=ML)
def feature_vectorizer(*tensors: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    if len(tensors) != len(inputdimensions):
        raise Malformed(f"{len(inputdimensions)} inputdimensions for {len(tensors)} inputs")
    rows = [as_rows(x).to(float32) for x in tensors]
    return concat(
        [pad(x, [0, 0], [0, n - x.shape[1]]) for x, n in zip(rows, inputdimensions, strict=True)], 1
    )


def _count_grams(x: Tensor, grams: np.ndarray, max_skip: int) -> Tensor:
    """How often each row of `grams` occurs in each row of `x`, with evenly spaced items."""
    count, length = grams.shape
    row, gram, skip, start = grid([x.shape[0], count, 1 if length == 1 else max_skip + 1, x.shape[1]])
    found = as_tensor(True, bool_)
    for item in range(length):
        position = start + item * (skip + 1)
        found &= (position < x.shape[1]) & (take(x, row, position) == take(constant(grams[:, item]), gram))
    return reduce_sum(found.to(int32), [2, 3])


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Elements,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    if isinstance(x, Strings) != bool(pool_strings):
        raise Malformed("its input and its pool must both be strings, or both be integers")
    if isinstance(x, Strings):
        words, numbers = np.unique(np.array(pool_strings, object), return_inverse=True)
        x, pool_int64s = find(x, words).settled(), numbers.tolist()
    if mode not in ("TF", "IDF", "TFIDF"):
        raise Malformed(f"unknown mode {mode!r}")
    rows, columns = as_rows(x).to(int64), []
    for length, pool in enumerate(np.split(np.array(pool_int64s, np.int64), ngram_counts[1:]), 1):
        grams = pool.reshape(-1, length)
        counted = min_gram_length <= length <= max_gram_length
        columns.append(
            _count_grams(rows, grams, max_skip_count)
            if counted
            else full((rows.shape[0], len(grams)), 0, int32)
        )
    counts = concat(columns, 1)
    y = (minimum(counts, 1) if mode == "IDF" else counts).to(float32)
    y = y * constant(weights, float32) if weights and mode != "TF" else y
    if list(ngram_indexes) != list(range(len(ngram_indexes))):
        empty = full((max(ngram_indexes) + 1, rows.shape[0]), 0, float32)
        y = swap_axes(scatter(empty, [constant(ngram_indexes, int64)], swap_axes(y), add))
    return y[0] if x.rank < 2 else y
