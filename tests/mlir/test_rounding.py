"""The float64 run of a module, and what the rounding rule makes of it."""

import ml_dtypes
import numpy as np
import pytest
from mlir_samples import function

from harness.core.failure import Failure, Outcome, Stage
from harness.core.results import Result
from harness.core.rounding import Rounding
from harness.runner.judge import Judge

BF16 = ml_dtypes.bfloat16
PRODUCT = function(
    "%a: tensor<16x256xbf16>, %b: tensor<256x16xbf16>",
    "tensor<16x16xbf16>",
    """%zeros = arith.constant dense<0.0> : tensor<16x16xbf16>
%y = linalg.matmul ins(%a, %b : tensor<16x256xbf16>, tensor<256x16xbf16>) outs(%zeros : tensor<16x16xbf16>)
    -> tensor<16x16xbf16>""",
)
ROUND_TRIP = function(
    "%x: tensor<64xf32>",
    "tensor<64xf32>",
    """%n = arith.truncf %x : tensor<64xf32> to tensor<64xbf16>
%y = arith.extf %n : tensor<64xbf16> to tensor<64xf32>""",
)
BITS = function(
    "%x: tensor<64xf32>",
    "tensor<64xi32>",
    """%third = arith.constant dense<0.3333> : tensor<64xf32>
%p = arith.mulf %x, %third : tensor<64xf32>
%y = arith.bitcast %p : tensor<64xf32> to tensor<64xi32>""",
)
CUBE = function(
    "%x: tensor<64xf16>",
    "tensor<64xf16>",
    "%s = arith.mulf %x, %x : tensor<64xf16>\n%y = arith.mulf %s, %x : tensor<64xf16>",
)


def judged(case, compute):
    """The result for a compiler that computes this."""
    subject = case.load()
    result = Result(case=case.id, config="test", outcome=Outcome.PASS, stage=Stage.COMPARE)
    inputs = subject.data_sets[0].inputs
    expected = subject.references[0].run(inputs)
    actual = np.asarray(compute(*(x.astype(np.float64) for x in inputs))).astype(expected[0].dtype)
    Judge(case, subject, result).check(0, inputs, [actual], expected)
    return result


def test_draw_zero_is_exact_and_the_others_round(case_of):
    subject = case_of(PRODUCT).load()
    wide, inputs = subject.model.widened(), subject.data_sets[0].inputs
    (exact,), (first,), (second,) = (wide(inputs, Rounding(draw)) for draw in range(3))
    np.testing.assert_allclose(exact.data, np.matmul(*(x.astype(np.float64) for x in inputs)), atol=1e-12)
    np.testing.assert_array_equal(first.data, first.data.astype(BF16).astype(np.float64))
    assert first.marks == {"bfloat16"} and (first.data != second.data).mean() > 0.5


def test_bits_are_those_of_the_declared_type(case_of):
    subject = case_of(BITS).load()
    [x] = subject.data_sets[0].inputs
    [output] = subject.model.widened()([x], Rounding(0))
    np.testing.assert_array_equal(output.data, (x * np.float32(0.3333)).view(np.int32))


def test_a_sum_in_another_order_passes_and_a_wrong_one_does_not(case_of):
    assert judged(case_of(PRODUCT), np.matmul).noise is not None
    with pytest.raises(Failure, match="more than rounding"):
        judged(case_of(PRODUCT), lambda a, b: a[:, 8:] @ b[8:])


def test_a_cast_there_and_back_may_not_be_dropped(case_of):
    with pytest.raises(Failure, match="more than rounding"):
        judged(case_of(ROUND_TRIP), lambda x: x)


def test_float16_subnormals_may_be_flushed_only_beside_large_values(case_of, tmp_path):
    def flushing(largest):
        np.save(file := tmp_path / "x.npy", np.float16([largest, *np.linspace(0.02, 0.035, 63)]))
        return judged(case_of(CUBE, inputs={"x": file}), lambda x: np.where(x > 0.039, x**3, 0))

    assert flushing(1.1).noise is not None
    with pytest.raises(Failure, match="more than rounding"):
        flushing(0.05)
