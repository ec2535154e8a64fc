"""ATen random ops that have no OpInfo entry, or promises that a check of the distribution cannot see."""

import numpy as np
import pytest
from lowering.support import compile_lowered

torch = pytest.importorskip("torch")


class Draws(torch.nn.Module):
    def forward(self, weights, rates):
        return (
            torch.randperm(50),
            torch.multinomial(weights, 3),
            torch.empty(400, dtype=torch.int64).random_(3),
            torch.empty(400, dtype=torch.bool).random_(),
            torch.poisson(rates),
            torch._sample_dirichlet(rates + 0.5),
        )


def test_draws():
    from harness.lowering import lower_torch

    weights, rates = torch.tensor([0, 1.0, 0, 5, 0.01]), torch.tensor([0, 3, 1e6])
    function = compile_lowered(lower_torch(torch.export.export(Draws(), (weights, rates))))
    order, chosen, integers, flags, counts, shares = function(weights.numpy(), rates.numpy())
    assert sorted(order) == list(range(50)) != list(order)
    assert sorted(chosen) == [1, 3, 4]
    assert set(integers) == {0, 1, 2}
    assert 160 < flags.sum() < 240
    assert counts[0] == 0 and counts[1] in range(15) and abs(counts[2] - 1e6) < 5e3
    assert shares.min() > 0 and shares.argmax() == 2
    np.testing.assert_allclose(shares.sum(), 1, rtol=1e-6)
