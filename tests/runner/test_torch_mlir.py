"""torch-mlir's pipelines and its ExecutionEngine."""

import pytest

from harness.cases import discover
from harness.runner import Pool, Settings

pytest.importorskip("torch_mlir")

CASES = """
import torch
from harness.cases.torch import case

@case(torch.randn(3, 5))
def running_sum(x):
    return x.cumsum(1)

@case(torch.randn(3, 5))
def copied_view(x):
    return torch.view_copy(x, (5, 3))

@case(torch.randn(1, 1100))
class Wide(torch.nn.Linear):
    def __init__(self):
        super().__init__(1100, 1100)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "cases.py"
    path.write_text(CASES)
    with Pool(Settings(jobs=1)) as pool:
        yield lambda name, config: pool.run(discover([f"{path}::{name}"])[0].cases[0], config)


def test_the_ops_of_torch_mlir_s_own_tensor_dialect_run(run):
    assert run("running_sum", "torch-mlir-linalg").outcome == "pass"


def test_an_op_with_no_conversion_is_named(run):
    result = run("copied_view", "torch-mlir-linalg")
    assert result.signature.endswith("failed to legalize torch.aten.view_copy")


def test_a_module_with_megabytes_of_weights_runs(run):
    assert run("Wide", "native-jit").outcome == "pass"
