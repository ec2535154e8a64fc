"""Rounding passes and is marked; a fault of the stated sizes, or in one element, does not."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from judging import judged, normal, onnx_subject, op_by_op, reference_of, suite_case

from harness.core.case import DataSet, Reference, Tolerance
from harness.core.compare import compare
from harness.core.errors import LoadError
from harness.core.noise import Verdict, Yardstick
from harness.core.results import Outcome, Stage, decode_result, encode_result
from harness.core.rounding import Rounding
from harness.formats.onnx.model import OnnxModel


@pytest.fixture(scope="module")
def encoder():
    return suite_case("onnx_regressions/verdict/encoder_three_layers_float16")


@pytest.fixture(scope="module")
def honest(encoder):
    outputs = op_by_op(encoder)
    assert not compare(outputs, reference_of(encoder), None).ok
    return outputs


def simulated(subject, draw):
    """Rounded in a way that the judge's own draws do not include."""
    wide = subject.model.widened()(subject.data_sets[0].inputs, Rounding(draw))
    return [np.asarray(x.data).astype(y.dtype) for x, y in zip(wide, reference_of(subject), strict=True)]


def test_an_honest_16_bit_run_passes_with_both_errors(encoder, honest):
    result = judged(encoder, honest)
    assert result.by_rounding
    assert 1e-4 < result.noise.error < 2 * result.noise.reference_error < 1e-2
    assert decode_result(encode_result(result)).noise == result.noise


def test_a_pass_within_the_tolerance_is_not_marked(encoder):
    result = judged(encoder, reference_of(encoder))
    assert (result.outcome, result.noise) == (Outcome.PASS, None)


@pytest.mark.parametrize("op", ["Gelu", "Softmax", "MatMul", "LayerNormalization"])
def test_one_float16_op_that_is_off_by_3_percent_fails(encoder, op):
    result = judged(encoder, op_by_op(encoder, op, 1.03))
    assert (result.outcome, result.noise) == (Outcome.MISMATCH, None)
    assert "more than rounding" in result.message


def test_one_float32_op_that_is_off_by_a_thousandth_fails():
    graph = (
        "(float[8,64] x, float[64,64] w) => (float[8,64] y) { a = MatMul(x, w) b = Tanh(a) y = Add(b, x) }"
    )
    subject = onnx_subject(graph, normal(8, 64), normal(64, 64, seed=1))
    assert judged(subject, op_by_op(subject, "Tanh", 1.001)).outcome == Outcome.MISMATCH


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("onnx_regressions/verdict/encoder_three_layers_float16", 0.05),
        ("onnx_regressions/verdict/dynamic_quant_mlp_silu_int8_weights", 0.5),
        ("torch_e2e/low_precision/llama_two_layers_bfloat16_grouped_heads", 0.5),
        ("torch_e2e/low_precision/bilinear_uint8_image", 9),
    ],
)
def test_one_wrong_element_stands_out_of_the_noise(name, error):
    subject = suite_case(name)
    [output] = simulated(subject, 99)
    assert judged(subject, [output]).by_rounding
    output.flat[output.argmin()] += output.dtype.type(error)
    result = judged(subject, [output])
    assert (result.outcome, result.difference.where) == (Outcome.MISMATCH, "one element")


def test_nan_is_never_rounding(encoder, honest):
    output = honest[0].copy()
    output.flat[5] = np.nan
    assert judged(encoder, [output]).signature == "NaN in other places"


def test_stored_outputs_and_a_given_tolerance_are_not_overruled(encoder, honest):
    stored = replace(encoder, data_sets=[DataSet(encoder.data_sets[0].inputs, reference_of(encoder))])
    assert judged(stored, honest).outcome == Outcome.MISMATCH
    assert judged(encoder, honest, tolerance=Tolerance(1e-3, 1e-4, "ours")).outcome == Outcome.MISMATCH


def test_another_config_as_the_reference_allows_rounding_and_is_not_overruled(encoder, honest):
    assert judged(encoder, honest, by_config=True).by_rounding
    result = judged(encoder, honest, op_by_op(encoder, "Gelu", 1.1), by_config=True)
    assert result.outcome == Outcome.MISMATCH
    assert "float64 agrees with this config, and not with other-config" in result.message


def test_noise_that_would_hide_a_fault_is_inconclusive():
    graph = "(float16[200] x, float16[1] big) => (float16[200] y) { a = Add(x, big) y = Sub(a, big) }"
    subject = onnx_subject(graph, normal(200, dtype=np.float16), np.float16([300]))
    result = judged(subject, op_by_op(subject), [subject.data_sets[0].inputs[0]])
    assert (result.outcome, result.stage) == (Outcome.ERROR, Stage.REFERENCE)
    assert result.signature.startswith("inconclusive") and result.noise.reference_error > 0.03


def test_an_index_that_is_off_by_one_is_no_rounding():
    subject = onnx_subject("(float[50,9] x) => (int64[50,1] y) { a = Tanh(x) y = ArgMax<axis=1>(a) }")
    [indices] = reference_of(subject)
    indices[3] += 1
    assert judged(subject, [indices]).outcome == Outcome.MISMATCH


def test_a_model_with_no_float64_run_stays_a_mismatch(encoder, honest, monkeypatch):
    monkeypatch.setattr(OnnxModel, "widened", lambda self: 1 / 0)
    result = judged(encoder, honest)
    assert result.outcome == Outcome.MISMATCH
    assert "rounding is not ruled out" in result.message


def test_the_float64_run_follows_branches_and_loops():
    subject = onnx_subject(
        """(float[3,4] x, bool c, int64 n) => (float[4] y, float[2,4] z) <float[4] zero = {0, 0, 0, 0}> {
        s, rows = Scan<num_scan_inputs=1, scan_input_directions=[1], body=b(float[4] t, float[4] r)
            => (float[4] u, float[4] o) { m = Tanh(t) u = Add(m, r) o = Identity(u) }>(zero, x)
        y, z = Loop<body=l(int64 i, bool go, float[4] v) => (bool on, float[4] w, float[4] seen) {
            on = Identity(go) seen = Neg(v)
            w = If<then_branch=p() => (float[4] e) { e = Sin(v) },
                else_branch=q() => (float[4] f) { f = Cos(v) }>(c)
        }>(n, , s) }""",
        *(normal(3, 4), np.array(False), np.array(2)),
    )
    wide = subject.model.widened()(subject.data_sets[0].inputs, Rounding(0))
    for (data, _), expected in zip(wide, reference_of(subject), strict=True):
        assert data.dtype == np.float64
        np.testing.assert_allclose(data, expected, rtol=1e-5)


def test_an_export_to_onnx_that_differs_by_rounding_goes_on_to_the_compilers(encoder, honest):
    from harness.formats.torch.onnx_route import _check_export

    subject = replace(encoder, references=[Reference("pytorch", lambda _: honest)])
    _check_export(encoder.model, subject)
    wrong = copy.deepcopy(encoder.model.proto)
    next(node for node in wrong.graph.node if node.op_type == "Gelu").op_type = "Relu"
    with pytest.raises(LoadError, match="the ONNX export differs"):
        _check_export(OnnxModel(wrong), subject)


def test_an_output_that_is_all_noise_is_inconclusive_wherever_the_error_lies():
    exact = np.ones(100)
    actual, drawn = exact.copy(), exact + 1e-3
    actual[0], drawn[1] = 50, 100
    yardstick = Yardstick(actual.astype(np.float32), exact.astype(np.float32), exact, None)
    yardstick.add(drawn, frozenset({"float32"}))
    assert yardstick.judge(beside=0, only_rounding=False).verdict == Verdict.INCONCLUSIVE
