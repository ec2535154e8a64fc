"""Defining properties, for OpInfo entries whose results are not unique.

Each function turns an op's outputs into values that every right answer shares. Those are then compared with
the same values from PyTorch's outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from harness.core.case import PropertyCheck, Tolerance
from harness.core.compare import compare, default_rtol

Arrays = Sequence[Any]
# From inputs and outputs, to values that are compared as outputs are, and to matrices of magnitude 1. A
# factorisation's error is bounded by the norm and not by each element's size, so the latter get an atol.
Invariants = Callable[[Arrays, Arrays], tuple[list[np.ndarray], list[np.ndarray]]]

UNINITIALISED = PropertyCheck("shape and dtype of uninitialised memory", lambda *_: None)
_EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
# The place of `dim` among the arguments after the input, and its default.
_SELECTIONS = {
    "sort": (0, -1),
    "argsort": (0, -1),
    "topk": (1, -1),
    "kthvalue": (1, -1),
    "mode": (0, -1),
    "median": (0, None),
    "nanmedian": (0, None),
}


def property_for(
    name: str, sample: Any, inputs: Sequence[Arrays], tolerance: Tolerance | None
) -> PropertyCheck | None:
    """The check for a sample of the entry `name` on these input sets, or None if its values are unique."""
    if name in _EMPTY:
        return UNINITIALISED
    if name in _FACTORISATIONS:
        return _check(*_FACTORISATIONS[name], tolerance)
    if name not in _SELECTIONS or sample.kwargs.get("stable") or sample.input.ndim == 0:
        return None
    place, default = _SELECTIONS[name]
    axis = sample.args[place] if len(sample.args) > place else sample.kwargs.get("dim", default)
    ordered = name != "topk" or (
        sample.args[3] if len(sample.args) > 3 else sample.kwargs.get("sorted", True)
    )
    if axis is None or (ordered and not any(_has_ties(arrays[0], axis) for arrays in inputs)):
        return None
    return _check("indices select the values, each once", partial(_selection, axis, ordered), tolerance)


def _check(name: str, invariants: Invariants, tolerance: Tolerance | None) -> PropertyCheck:
    def check(inputs: Arrays, actual: Arrays, expected: Arrays) -> str | None:
        try:
            ours = invariants(inputs, actual)
        except IndexError:
            return "an index is out of range"
        theirs = invariants(inputs, expected)
        by_norm = Tolerance(None, default_rtol(expected[0].dtype.name), "relative to the norm")
        comparisons = (compare(ours[0], theirs[0], tolerance), compare(ours[1], theirs[1], by_norm))
        return next((comparison.message for comparison in comparisons if not comparison.ok), None)

    return PropertyCheck(name, check)


def _has_ties(x: np.ndarray, axis: int) -> bool:
    ordered = np.sort(x.astype(np.float64), axis=axis)
    return bool(np.any(~(np.diff(ordered, axis=axis) > 0)))


def _selection(
    axis: int, ordered: bool, inputs: Arrays, outputs: Arrays
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    x = inputs[0]
    *values, indices = (out if out.ndim == x.ndim else np.expand_dims(out, axis) for out in outputs)
    if np.any(indices < 0):
        raise IndexError
    selected = np.take_along_axis(x, indices, axis)
    repeated = np.diff(np.sort(indices, axis=axis), axis=axis) == 0
    if not ordered:
        order = np.argsort(selected.astype(np.float64), axis=axis)
        selected, *values = (np.take_along_axis(array, order, axis) for array in (selected, *values))
    return [selected, repeated, *values], []


def _adjoint(matrix: np.ndarray) -> np.ndarray:
    return np.swapaxes(matrix, -1, -2).conj()


def _relative(matrix: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    return matrix / np.abs(magnitudes).max(initial=1)


def _svd(_inputs: Arrays, outputs: Arrays) -> tuple[list[np.ndarray], list[np.ndarray]]:
    u, s, vh = outputs
    k = s.shape[-1]
    product = (u[..., :k] * s[..., np.newaxis, :]) @ vh[..., :k, :]
    return [s], [_relative(product, s), _adjoint(u) @ u, vh @ _adjoint(vh)]


def _svd_with_v(inputs: Arrays, outputs: Arrays) -> tuple[list[np.ndarray], list[np.ndarray]]:
    u, s, v = outputs
    return _svd(inputs, (u, s, _adjoint(v)))


def _eigh(_inputs: Arrays, outputs: Arrays) -> tuple[list[np.ndarray], list[np.ndarray]]:
    w, v = outputs
    return [w], [_relative((v * w[..., np.newaxis, :]) @ _adjoint(v), w), _adjoint(v) @ v]


def _eigenvalues(_inputs: Arrays, outputs: Arrays) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Sorted projections of the eigenvalues, so that their order does not matter.

    Sorting the complex numbers themselves would let rounding swap the members of a conjugate pair.
    """
    w = outputs[0]
    return [np.sort(part, axis=-1) for part in (w.real, w.imag, w.real + w.imag, w.real - w.imag)], []


def _eig(inputs: Arrays, outputs: Arrays) -> tuple[list[np.ndarray], list[np.ndarray]]:
    w, v = outputs
    residual = inputs[0].astype(v.dtype) @ v - v * w[..., np.newaxis, :]
    return _eigenvalues(inputs, outputs)[0], [_relative(residual, w), np.linalg.norm(v, axis=-2)]


def _qr(inputs: Arrays, outputs: Arrays) -> tuple[list[np.ndarray], list[np.ndarray]]:
    q, r = outputs
    if q.ndim < 2:  # mode "r"
        return [np.tril(r, -1) == 0], [_relative(_adjoint(r) @ r, _adjoint(inputs[0]) @ inputs[0])]
    return [np.tril(r, -1) == 0], [_relative(q @ r, inputs[0]), _adjoint(q) @ q]


_SVD = "singular values, and orthonormal factors of the input"
_FACTORISATIONS: dict[str, tuple[str, Invariants]] = {
    "linalg.svd": (_SVD, _svd),
    "svd": (_SVD, _svd_with_v),
    "svd_lowrank": (_SVD, _svd_with_v),
    "pca_lowrank": (_SVD, _svd_with_v),
    "linalg.eigh": ("eigenvalues, and orthonormal eigenvectors of the input", _eigh),
    "linalg.eig": ("eigenvalues in any order, and unit eigenvectors of the input", _eig),
    "linalg.eigvals": ("eigenvalues in any order", _eigenvalues),
    "linalg.qr": ("orthonormal and triangular factors of the input", _qr),
    "qr": ("orthonormal and triangular factors of the input", _qr),
}
