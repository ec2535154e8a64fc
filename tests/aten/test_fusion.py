"""Forms that IREE must be able to fuse, since a model's speed rests on it."""

import pytest
import torch
from aten.programs import check, exported, randn
from iree.compiler import compile_str
from torch.export import Dim
from torch.nn import functional

from harness.lowering import lower_torch

TOKENS = [{0: Dim("batch"), 1: Dim("length")}, None, None]


def layer_inputs(batch, length, dtype=torch.float32):
    return (
        randn(batch, length, 8, dtype=dtype),
        randn(6, 8, dtype=dtype, seed=1),
        randn(6, dtype=dtype, seed=2),
    )


@pytest.mark.parametrize("dynamic", [None, TOKENS], ids=["static", "dynamic"])
def test_a_linear_layer_is_one_kernel(dynamic):
    lowered = lower_torch(exported(functional.linear, *layer_inputs(2, 5), dynamic=dynamic))
    flow = compile_str(str(lowered.module), target_backends=["llvm-cpu"], extra_args=["--compile-to=flow"])
    assert flow.count(b"flow.dispatch @") == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_linear_layer_takes_any_number_of_tokens(dtype):
    check(functional.linear, layer_inputs(2, 5, dtype), layer_inputs(3, 7, dtype), dynamic=TOKENS)
