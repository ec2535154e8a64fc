import numpy as np
import pytest
from lowering.support import assert_same, floats, run_core

from harness.lowering import Profile
from harness.lowering.core.creation import grid
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.ordering import argsort

X, INDICES = floats(16, 10), np.arange(16)[::-1] * 3 % 16


def test_a_column_is_read_at_computed_indices():
    def columns(x, i):
        return [argsort(x[:, 9]), take(x[:, -2].settled(), i), take(x[:, 3][4:], i >> 1)]

    assert_same(run_core(columns, X, INDICES), [X[:, 9].argsort(), X[INDICES, -2], X[4 + INDICES // 2, 3]])


def test_a_column_that_was_gathered_is_read_at_computed_indices():
    def column(x, i):
        part = take(x, *grid([2, 2]), 0)
        return [take_along(part, i, 1)]

    x, i = floats(2, 2, 2).astype(np.float64), np.arange(18).reshape(2, 9) % 2
    assert_same(run_core(column, x, i), [np.take_along_axis(x[..., 0], i, 1)])


def test_sorting_a_column_does_not_compile_without_the_workaround():
    profile = Profile.named("default", without=["column-slices"])
    with pytest.raises(RuntimeError):
        run_core(lambda x: [argsort(x[:, 9])], X, profile=profile)


def test_a_slice_of_a_transpose_is_indexed_and_one_element_of_a_slice_gets_new_axes():
    def cuts(x, row):
        return [x.permute([1, 0]).settled()[:1][:, ::-3], (row[1:3][1:][None] * 2).settled()]

    assert_same(run_core(cuts, X, X[0]), [X.T[:1, ::-3], X[:1, 2:3] * 2])
