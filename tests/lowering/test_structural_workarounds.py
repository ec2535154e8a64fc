"""Workarounds in kernels and control flow: each case is right with one, and shows IREE's fault without."""

import numpy as np
import pytest
from lowering.support import assert_same, floats, run_core

from harness.lowering import Profile
from harness.lowering.core.control import repeat
from harness.lowering.core.dtypes import int64
from harness.lowering.core.ordering import search_sorted


def test_isolated_state():
    def doubled(x, z):
        other, start = (-z).settled(), abs(x).settled()
        return [other, *repeat(x.shape[0], [start], lambda _, state: [state * 2])]

    x, z = floats(2, 3), floats(3, 4)
    assert_same(run_core(doubled, x, z, dynamic=True), [-z, abs(x) * 4])
    faulty = run_core(doubled, x, z, dynamic=True, profile=Profile.named("default", ["isolated-state"]))
    assert not np.array_equal(faulty[1], abs(x) * 4)


def test_loop_operands():
    def search(ordered, values):
        return [search_sorted(ordered.to(int64), values)]

    ordered, values = np.arange(0, 20000, 2, dtype=np.int32), np.int64([-1, 7, 8, 30000])
    for dynamic in (False, True):
        assert_same(run_core(search, ordered, values, dynamic=dynamic), [np.searchsorted(ordered, values)])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(search, ordered, values, profile=Profile.named("default", ["loop-operands"]))
