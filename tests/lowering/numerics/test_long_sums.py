import numpy as np
import pytest
from lowering.support import run_core

from harness.lowering import Profile
from harness.lowering.core.reduction import mean, reduce_sum
from harness.lowering.core.softmax import log_softmax, softmax


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_error_of_a_sum_does_not_grow_with_its_length(dynamic):
    x = np.full((2, 1 << 20), 0.1, np.float32)
    x[:, 0] = 1
    exact = x.astype(np.float64)
    weights = np.exp(exact) / np.exp(exact).sum(1, keepdims=True)

    def sums(t):
        return [reduce_sum(t), reduce_sum(t, 1), mean(t, 1), softmax(t), log_softmax(t)]

    expected = [exact.sum(), exact.sum(1), exact.mean(1), weights, np.log(weights)]
    for actual, wanted in zip(run_core(sums, x, dynamic=dynamic), expected, strict=True):
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual, wanted, rtol=1e-6)


def test_without_the_workaround_a_long_sum_drifts():
    x = np.full(1 << 20, 0.1, np.float32)
    profile = Profile.named("default", without=["long-sums"])
    [total] = run_core(lambda t: [reduce_sum(t)], x, profile=profile)
    assert abs(total / x.sum(dtype=np.float64) - 1) > 1e-4
