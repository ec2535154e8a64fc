"""The linear models and support vector machines of ai.onnx.ml.

The standard says little about their scores. Where it is silent, they are onnxruntime's.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from harness.lowering.core.contraction import matmul
from harness.lowering.core.control import loop, repeat
from harness.lowering.core.creation import constant, full, grid
from harness.lowering.core.dims import Dim, less
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.elementwise import clip, sign, where
from harness.lowering.core.functions import exp, log, power, sigmoid, sqrt, tanh
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import swap_axes
from harness.lowering.core.reduction import best, reduce_max, reduce_sum
from harness.lowering.core.softmax import softmax
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import rule
from harness.lowering.onnx.rules.features import ML, as_rows
from harness.lowering.onnx.strings import Elements, listed, moved

_TINY = 1e-7
_COUPLING_STEPS = 100


def _probit(p: Tensor) -> Tensor:
    """Winitzki's approximation, which is what the standard's own reference computes."""
    x, shape = 2 * p - 1, 0.147
    spread = log((1 - x) * (1 + x))
    middle = 2 / (math.pi * shape) + spread / 2
    return math.sqrt(2) * sign(x) * sqrt(sqrt(middle * middle - spread / shape) - middle)


def transformed(scores: Tensor, name: str) -> Tensor:
    match name:
        case "NONE":
            return scores
        case "LOGISTIC":
            return sigmoid(scores)
        case "SOFTMAX":
            return softmax(scores)
        case "SOFTMAX_ZERO":
            weights = where(abs(scores) > _TINY, exp(scores - reduce_max(scores, 1, keepdims=True)), 0)
            return weights / reduce_sum(weights, 1, keepdims=True)
        case "PROBIT":
            return _probit(scores)
    raise Malformed(f"unknown post_transform {name!r}")


def two_columns(score: Tensor, transform: str, *, is_share: bool) -> Tensor:
    """The scores of two classes from a column that holds the second's: a share of 1, or else a margin.

    LOGISTIC makes any score a margin. The softmaxes are not applied, as a single score has none.
    """
    first = 1 - score if is_share and transform != "LOGISTIC" else -score
    both = where(grid([score.shape[0], 2])[1] == 0, first, score)
    return both if transform in ("SOFTMAX", "SOFTMAX_ZERO") else transformed(both, transform)


def label_of(labels: Sequence[int] | Sequence[str], index: Tensor) -> Elements:
    if not labels:
        raise Malformed("it has no class labels")
    return moved(listed(labels), lambda items: take(items, index.to(int64)))


def winner(scores: Tensor) -> Tensor:
    return best(scores, scores.iota(1), 1)[1]


def _matrix(values: Sequence[float], rows: int) -> np.ndarray:
    if rows < 1 or len(values) % rows:
        raise Malformed(f"{len(values)} coefficients do not make {rows} rows")
    return np.array(values, np.float32).reshape(rows, -1)


def _linear(x: Tensor, weights: np.ndarray, intercepts: Sequence[float]) -> Tensor:
    y = matmul(as_rows(x).to(float32), constant(weights.T))
    return y + constant(intercepts, float32) if intercepts else y


@rule("LinearRegressor", domain=ML)
def linear_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Tensor:
    return transformed(_linear(x, _matrix(coefficients, targets), intercepts), post_transform)


@rule("LinearClassifier", domain=ML)
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,  # says how the model was trained, and changes nothing here
    post_transform: str = "NONE",
) -> list[Elements]:
    labels = classlabels_strings or classlabels_ints
    scores = _linear(x, _matrix(coefficients, len(intercepts or labels)), intercepts)
    if scores.shape[1] != 1:
        return [label_of(labels, winner(scores)), transformed(scores, post_transform)]
    if len(labels) == 2:
        return [label_of(labels, scores[:, 0] > 0), two_columns(scores, post_transform, is_share=True)]
    names = ["0", "1"] if classlabels_strings else range(2)
    return [label_of(names, scores[:, 0] > 0), transformed(scores, post_transform)]


def _kernel(x: Tensor, vectors: np.ndarray, kind: str, parameters: Sequence[float]) -> Tensor:
    gamma, offset, degree = parameters or (0.0, 0.0, 0.0)
    if kind == "RBF":
        difference = as_rows(x).to(float32)[:, None] - constant(vectors)
        return exp(-gamma * reduce_sum(difference * difference, 2))
    products = _linear(x, vectors, ())
    match kind:
        case "LINEAR":
            return products
        case "POLY":
            return power(gamma * products + offset, degree)
        case "SIGMOID":
            return tanh(gamma * products + offset)
    raise Malformed(f"unknown kernel_type {kind!r}")


@rule("SVMRegressor", domain=ML)
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    kernel_params: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Sequence[float] = (),
) -> Tensor:
    if n_supports:
        x = _kernel(x, _matrix(support_vectors, n_supports), kernel_type, kernel_params)
    y = _linear(x, _matrix(coefficients, 1), rho[:1])
    return where(y > 0, 1.0, -1.0) if one_class else transformed(y, post_transform)


def _coupled(wins: Tensor) -> Tensor:
    """Class probabilities from `wins[sample, i, j]`, that of i against j, as Wu, Lin and Weng do."""
    samples, classes, _ = wins.shape
    own = reduce_sum(wins * wins, 1).settled()
    q = where(wins.iota(1) == wins.iota(2), own[:, None], -wins * swap_axes(wins)).settled()

    def residual(p: Tensor) -> Tensor:
        qp = reduce_sum(q * p[:, None], 2)
        return reduce_sum(p * qp, 1, keepdims=True) - qp

    def unsettled(p: Tensor) -> Tensor:
        return reduce_max(abs(residual(p)), 1, keepdims=True) >= 0.005 / int(classes)

    def sweep(count: Dim, p: Tensor, active: Tensor) -> list[Dim | Tensor]:
        def adjust(t: Dim, p: Tensor) -> list[Tensor]:
            change = where(active, take(residual(p) / own, p.iota(0), t), 0)
            return [(p + where(p.iota(1) == t, change, 0)) / (1 + change)]

        [p] = repeat(classes, [p], adjust)
        return [count + 1, p, unsettled(p)]

    start = full((samples, classes), 1 / int(classes), float32)
    return loop(
        [0, start, unsettled(start)],
        lambda count, _, active: less(count, _COUPLING_STEPS) * reduce_max(active).item(),
        sweep,
    )[1]


def _duels(coefficients: Sequence[float], counts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of classes, its weights on the support vectors; and `[i, j]`, the number of that pair."""
    table, owner = _matrix(coefficients, len(counts) - 1), np.repeat(range(len(counts)), counts)
    weights, numbers = [], np.zeros((len(counts), len(counts)), np.int64)
    for number, (i, j) in enumerate(itertools.combinations(range(len(counts)), 2)):
        weights.append(table[j - 1] * (owner == i) + table[i] * (owner == j))
        numbers[i, j] = numbers[j, i] = number
    return np.array(weights), numbers


@rule("SVMClassifier", domain=ML)
def svm_classifier(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_params: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
) -> list[Elements]:
    labels = classlabels_strings or classlabels_ints
    if not sum(vectors_per_class):
        scores = _linear(x, _matrix(coefficients, len(labels)), rho[:1])
        return [label_of(labels, winner(scores)), transformed(scores, post_transform)]
    weights, numbers = _duels(coefficients, vectors_per_class)
    vectors = _matrix(support_vectors, sum(vectors_per_class))
    scores = _linear(_kernel(x, vectors, kernel_type, kernel_params), weights, rho).settled()
    sample, i, j = grid([scores.shape[0], *numbers.shape])
    pair = take(constant(numbers), i, j)
    votes = reduce_sum(((i != j) & ((take(scores, sample, pair) > 0) == (i < j))).to(int64), 2)
    label = label_of(labels, winner(votes))
    if prob_a:
        odds = scores * constant(prob_a, float32) + constant(prob_b, float32)
        first = take(clip(sigmoid(-odds), _TINY, 1 - _TINY), sample, pair)
        scores = _coupled(where(i == j, 0, where(i < j, first, 1 - first)).settled())
    elif len(numbers) == 2:
        return [label, two_columns(scores, post_transform, is_share=post_transform != "NONE")]
    return [label, transformed(scores, post_transform)]
