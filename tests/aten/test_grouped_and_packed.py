"""What the suite's cases cannot show: ops of other packages, other sizes, and rare ranges."""

import pytest
import torch
from aten.programs import check, randn
from torch.export import Dim


def test_the_grouped_product_of_transformers_for_any_groups():
    pytest.importorskip("transformers.integrations.moe")
    ops = torch.ops.transformers

    def function(x, weights, ends):
        y = ops.grouped_mm_fallback(x, weights, ends)
        return y, ops.grouped_mm_fallback_backward(x, weights, ends, y)

    groups = {
        9: [2, 2, 7, 9],
        8: [0, 0, 0, 8],
        7: [7, 7, 7, 7],
        6: [0, 0, 0, 0],
        2: [0, 1, 1, 2],
        13: [1, 2, 3, 11],
    }
    sets = [(randn(rows, 3), randn(4, 3, 5), torch.tensor(ends).int()) for rows, ends in groups.items()]
    check(function, *sets, dynamic=[{0: Dim.AUTO}, None, None])


@pytest.mark.parametrize("low, high, symmetric", [(0, 255, False), (-128, 127, False), (-127, 127, True)])
def test_the_observer_on_empty_tiny_and_one_sided_ranges(low, high, symmetric):
    def function(x, *state):
        on = torch.ones(1, dtype=torch.int64)
        return torch.fused_moving_avg_obs_fake_quant(x, on, on, *state, 0.1, low, high, 0, True, symmetric)

    row = randn(6)
    x = torch.stack([row, row * 0, row * 1e-4, row.abs(), -row.abs()])
    check(
        function, (x, torch.full([5], torch.inf), torch.full([5], -torch.inf), row[:5], torch.zeros(5).int())
    )


def test_int4_weights_that_were_packed_before_the_export():
    codes = torch.randint(16, (112, 32), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
    packed = torch._convert_weight_to_int4pack_for_cpu(codes, 1)

    def function(x, parameters):
        return torch._weight_int4pack_mm_for_cpu(x, packed, 32, parameters)

    check(function, *((randn(rows, 32), randn(1, 112, 2)) for rows in (3, 5)), dynamic=[{0: Dim.AUTO}, None])
