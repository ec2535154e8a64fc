"""Selections that have several right answers: ties, and the order of an unsorted top k."""

from __future__ import annotations

import numpy as np

from harness.core.case import Data


def other_choice(
    x: np.ndarray, axis: int, indices: np.ndarray, *, ordered: bool, their_indices: Data, their_values: Data
) -> np.ndarray | None:
    """The indices that a compiled model selected from `x`, if they differ from `indices` but are as right.

    They must be in range, distinct, and select the same values. Where only its values are known, they give
    the order alone: whether they are the right values is for the comparison to say.
    """
    values = np.take_along_axis(x, indices, axis)
    if isinstance(their_indices, np.ndarray) and their_indices.size == indices.size:
        chosen = their_indices.reshape(indices.shape)
    elif not ordered and isinstance(their_values, np.ndarray) and their_values.shape == indices.shape:
        ranks = their_values.astype(np.float64).argsort(axis, kind="stable").argsort(axis)
        ascending = np.take_along_axis(indices, values.argsort(axis, kind="stable"), axis)
        chosen = np.take_along_axis(ascending, ranks, axis)
    else:
        return None
    if np.array_equal(chosen, indices) or not ((chosen >= 0) & (chosen < x.shape[axis])).all():
        return None
    if (np.diff(np.sort(chosen, axis), axis=axis) == 0).any():
        return None
    selected = np.take_along_axis(x, chosen, axis)
    if not ordered:
        selected, values = np.sort(selected, axis), np.sort(values, axis)
    return chosen if np.array_equal(selected, values, equal_nan=True) else None
