"""What a module is compared with, and what counts as a pass."""

from pathlib import Path

import iree.runtime
import numpy as np
import pytest
import troubled_cases
from mlir_samples import F4, PARAMETER, SCALARS, SLICE, SORT, function, matmul, unary, with_constant

from harness.backends.config import get_config
from harness.core.errors import Declined
from harness.core.isolation import ChildLost, in_child, within_timeout
from harness.runner import Pool, Settings

SUITE = Path(__file__).parents[2] / "suites" / "mlir"


@pytest.mark.parametrize(
    ("name", "outcome", "reference"),
    [
        ("right_softmax_npy", "pass", "stored outputs"),
        ("wrong_dense_relu", "mismatch", "stored outputs"),
        ("torch_mm_tanh.mlir", "pass", "ExecutionEngine (shares IREE's conversion of torch)"),
        ("stablehlo_dot_logistic.mlir", "pass", "ExecutionEngine (shares IREE's conversion of stablehlo)"),
        ("tosa_sigmoid_row_sum.mlir", "pass", "ExecutionEngine (shares IREE's conversion of tosa)"),
    ],
)
def test_dialects_and_folders(case_of, pool, name, outcome, reference):
    result = pool.run(case_of(SUITE / name), "native-cpu")
    assert (result.outcome, result.reference) == (outcome, reference)


@pytest.mark.parametrize(
    ("text", "config", "reference"),
    [
        (SCALARS, "native-cpu", "ExecutionEngine"),
        (SORT, "native-cpu", "ExecutionEngine (shares IREE's conversion of iree_linalg_ext)"),
        (SLICE, "native-cpu", "VMVX (shares IREE's front half)"),
        (unary("arith.negf"), "native-jit", "VMVX (shares IREE's front half)"),
    ],
    ids=["numbers", "linalg_ext", "flow", "jit"],
)
def test_the_first_independent_path_that_runs_it(case_of, pool, text, config, reference):
    result = pool.run(case_of(text), config)
    assert (result.outcome, result.reference) == ("pass", reference)


def test_the_compiled_module_loads_its_parameters(case_of, pool, tmp_path):
    iree.runtime.save_archive_file({"w": np.float32([1, 2, 3, 4])}, archive := tmp_path / "w.irpa")
    case = case_of(PARAMETER, parameters=(("", archive),))
    evaluation = pool.evaluate(case, "native-cpu")
    assert evaluation.result.outcome == "pass"
    np.testing.assert_array_equal(
        evaluation.outputs[0][0], case.load().data_sets[0].inputs[0] * np.float32([1, 2, 3, 4])
    )


@pytest.mark.parametrize(
    ("text", "config", "reason"),
    [
        (SLICE, "native-vmvx", "no reference can run it. ExecutionEngine: cannot compile it"),
        (matmul("%empty"), "native-cpu", "read before it is written"),
        (with_constant("dense<0x7FC00000>"), "native-cpu", "every output is NaN throughout"),
        ("func.func @fine() { return }", "native-cpu", "returns nothing to compare"),
    ],
    ids=["only itself", "undefined", "NaN", "no results"],
)
def test_with_no_evidence_it_is_only_compiled(case_of, pool, text, config, reason):
    result = pool.run(case_of(text), config)
    assert result.outcome == "compiled"
    assert reason in result.message


def test_a_read_out_of_bounds_is_no_fault_of_the_config(case_of, pool):
    read = "%at = arith.constant 1000 : index\n%y = tensor.extract %x[%at] : tensor<?xf32>"
    text = function("%x: tensor<?xf32>", "f32", read)
    result = pool.run(case_of(text), "native-cpu")
    assert (result.outcome, result.stage) == ("error", "reference")
    assert "out-of-bounds access at line 3" in result.message


@pytest.mark.parametrize(("how", "said"), [("segfault", "SIGSEGV"), ("hang", "stopped after")])
def test_a_reference_is_outlived(how, said):
    with within_timeout(600 if how == "segfault" else 0.2), pytest.raises(ChildLost, match=said):
        in_child(lambda: troubled_cases.misbehave(how))


def test_stored_outputs_come_before_a_reference_config(case_of):
    with Pool(Settings(jobs=1, timeout=600, reference=get_config("native-jit"))) as pool:
        stored = pool.run(case_of(SUITE / "wrong_dense_relu"), "native-cpu")
        computed = pool.run(case_of(SUITE / "stablehlo_dot_logistic.mlir"), "native-cpu")
    assert (stored.outcome, stored.remarks) == (
        "mismatch",
        ["--reference has no effect: the MLIR has stored outputs"],
    )
    assert (computed.outcome, computed.reference) == ("pass", "native-jit")


def test_an_external_function_is_never_called(case_of, pool):
    text = "func.func private @getpid() -> i32\n" + function(
        "", "i32", "%y = func.call @getpid() : () -> i32"
    )
    with pytest.raises(Declined, match="'getpid' is never called"):
        case_of(text).load().references[0].run([])
    assert pool.run(case_of(text), "native-jit").outcome == "unsupported"


def test_a_power_of_a_negative_base_shows(case_of, pool):
    text = function(f"%x: {F4}, %e: {F4}", F4, f"%y = math.powf %x, %e : {F4}")
    assert pool.run(case_of(text), "native-cpu").signature == "NaN in other places [in math.powf]"
