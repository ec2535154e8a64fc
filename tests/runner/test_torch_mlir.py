"""torch-mlir's linalg pipeline leaves ops of its own, which the ExecutionEngine target has to finish."""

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
"""


def test_tm_tensor_ops_run_and_an_op_with_no_conversion_is_named(tmp_path):
    (tmp_path / "cases.py").write_text(CASES)
    [selection] = discover([str(tmp_path / "cases.py")])
    with Pool(Settings(jobs=1)) as pool:
        results = {c.id.rpartition("/")[2]: pool.run(c, "torch-mlir-linalg") for c in selection.cases}
    assert results["running_sum"].outcome == "pass"
    assert results["copied_view"].signature.endswith("failed to legalize torch.aten.view_copy")
