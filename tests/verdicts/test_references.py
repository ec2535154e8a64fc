"""A reference that is inexact, wrong, given impossible sizes, or asked what the spec leaves open."""

from dataclasses import replace

import numpy as np
import pytest
from judging import judged, normal, onnx_subject, reference_of, suite_case
from onnx import numpy_helper

from harness.core.case import Reference
from harness.core.results import Outcome, Stage

NBITS = "onnx_regressions/reference/matmul_nbits_accuracy_level4"


def weights_of(subject):
    return [numpy_helper.to_array(tensor) for tensor in subject.model.proto.graph.initializer]


def test_products_of_bytes_do_not_saturate():
    subject = suite_case("onnx_regressions/reference/matmulinteger_pairs_beyond_int16")
    a = np.full((4, 32), 255, np.uint8)
    exact = a.astype(np.int32) @ weights_of(subject)[0].astype(np.int32)
    np.testing.assert_array_equal(subject.references[0].run([a])[0], exact)
    subject = suite_case("onnx_regressions/reference/convinteger_pairs_beyond_int16")
    sums = 255 * weights_of(subject)[0].sum((1, 2, 3), np.int32)
    [found] = subject.references[0].run([np.full((1, 4, 6, 6), 255, np.uint8)])
    np.testing.assert_array_equal(found[0, :, 0, 0], sums)


def test_training_batch_normalization_leaves_its_inputs_alone():
    subject = onnx_subject("""(float[4,2] x, float[2] s) => (float[4,2] y, float[2] same) {
        t = Abs(s)  y, mean, variance = BatchNormalization<training_mode=1>(x, s, s, s, t)
        same = Sum(s, t, mean, mean, mean) }""")
    x, s = np.float32([[1, 2]] * 4), np.float32([1, 3])
    expected = 2 * s + 3 * (0.9 * s + 0.1 * x[0])
    np.testing.assert_allclose(subject.references[0].run([x, s.copy()])[1], expected, rtol=1e-6)


def nbits_product(subject, a):
    packed, scales = weights_of(subject)
    levels = np.stack([packed & 15, packed >> 4], -1).reshape(6, 3, 32).astype(np.float32) - 8
    return a @ (levels * scales[..., None]).reshape(6, 96).T


def test_matmul_nbits_is_exact_at_any_accuracy_level():
    subject = suite_case(NBITS)
    result = judged(subject, [nbits_product(subject, subject.data_sets[0].inputs[0])])
    assert (result.outcome, result.noise) == (Outcome.PASS, None)


def test_a_shortcut_that_the_model_allows_is_neither_blamed_nor_passed():
    subject = suite_case(NBITS)
    [a] = subject.data_sets[0].inputs
    step = np.abs(a).max(-1, keepdims=True) / 127
    result = judged(subject, [nbits_product(subject, np.rint(a / step) * step)])
    assert (result.outcome, result.stage) == (Outcome.ERROR, Stage.REFERENCE)
    assert judged(subject, [nbits_product(subject, a * 1.05)]).outcome == Outcome.MISMATCH


@pytest.mark.parametrize(
    ("kind", "witness"), [("float", "the model in float64"), ("int32", "onnx.reference")]
)
def test_a_wrong_reference_is_outvoted_and_the_compiler_is_not_blamed(kind, witness):
    subject = onnx_subject(f"({kind}[20] x) => ({kind}[20] y) {{ y = Mul(x, x) }}")
    [right] = reference_of(subject)
    wrong = Reference("onnxruntime", lambda _: [right + 1])
    subject = replace(subject, references=[wrong, *subject.references[1:]])
    result = judged(subject, [right])
    assert (result.outcome, result.stage) == (Outcome.ERROR, Stage.REFERENCE)
    assert result.signature == f"the references disagree: onnxruntime and {witness}"
    assert "agrees with neither" in judged(subject, [right + 5]).message


def test_a_mismatch_says_that_the_second_reference_agrees():
    subject = onnx_subject("(float[20] x) => (float[20] y) { y = Neg(x) }")
    result = judged(subject, list(subject.data_sets[0].inputs))
    assert result.outcome == Outcome.MISMATCH
    assert "onnx.reference agrees with onnxruntime" in result.message


def test_a_stale_output_size_is_a_warning():
    subject = suite_case("onnx_regressions/reference/stale_output_batch_size")
    [warning] = subject.model.remarks_on(reference_of(subject))
    assert warning == "output 'y' is declared as [1, 5], but has shape [3, 5]"


def test_an_unsorted_top_k_may_come_in_any_order_but_must_be_the_top():
    subject = suite_case("onnx_regressions/reference/topk_unsorted_largest")
    [x], (values, indices) = subject.data_sets[0].inputs, reference_of(subject)
    result = judged(subject, [values[:, ::-1], indices[:, ::-1]])
    assert result.outcome == Outcome.PASS and "order" in result.property_check
    lowest, repeated = x.argsort()[:, :6], indices[:, [0, 0, 2, 3, 4, 5]]
    for wrong in (lowest, repeated):
        assert judged(subject, [np.take_along_axis(x, wrong, 1), wrong]).outcome == Outcome.MISMATCH
    assert judged(subject, [values[:, ::-1], indices]).outcome == Outcome.MISMATCH


def test_onnx_settles_ties_by_the_lower_index():
    graph = "(float[4] x) => (float[2] v, int64[2] i) <int64[1] k = {2}> { v, i = TopK(x, k) }"
    subject = onnx_subject(graph, np.float32([1, 5, 5, 0]))
    assert judged(subject, [np.float32([5, 5]), np.int64([2, 1])]).outcome == Outcome.MISMATCH


@pytest.mark.parametrize(("stable", "outcome"), [(False, Outcome.PASS), (True, Outcome.MISMATCH)])
def test_pytorch_leaves_ties_open_unless_the_sort_is_stable(stable, outcome):
    import torch

    from harness.formats.torch.eager import Eager
    from harness.formats.torch.export import Function, export
    from harness.formats.torch.subject import torch_subject

    x = np.float32([3, 1, 1, 2])
    module, example = Function(lambda x: tuple(x.sort(stable=stable))), ((torch.from_numpy(x),), {})
    program = export(module, example)
    subject = torch_subject(program, Eager(module, example, program), [x], ())
    assert judged(subject, [np.sort(x), np.int64([2, 1, 3, 0])]).outcome == outcome
    assert judged(subject, [np.sort(x), np.int64([1, 3, 2, 0])]).outcome == Outcome.MISMATCH


@pytest.mark.parametrize(("rest", "stage"), [(0, Stage.REFERENCE), (0.01, Stage.COMPARE)])
def test_a_tie_that_no_output_shows_is_blamed_on_nobody(rest, stage):
    import torch

    from harness.formats.torch.eager import Eager
    from harness.formats.torch.export import Function, export
    from harness.formats.torch.subject import torch_subject

    scores, table = np.float32([5, *np.arange(7) * rest]), np.arange(1, 9, dtype=np.float32) / 3
    module = Function(lambda scores, table: table[scores.topk(2).indices] * 1.1)
    example = ((torch.from_numpy(scores), torch.from_numpy(table)), {})
    program = export(module, example, None)
    subject = torch_subject(program, Eager(module, example, program), [scores, table], ())
    other = 3 if torch.from_numpy(scores).topk(2).indices[1] != 3 else 4
    result = judged(subject, [table[[0, other]] * np.float32(1.1)])
    assert result.outcome.failed and result.stage == stage


@pytest.mark.parametrize(
    "graph",
    [
        "(float[n,1,t] x, float[2,1,300] w) => (float[n,2,f] y) { y = Conv<strides=[100]>(x, w) }",
        "(float[n,2,h,w] x) => (float[n,2,a,b] y) { y = MaxPool<kernel_shape=[40,40]>(x) }",
        "(float[6,4] x, int64[a,1] i, float[b,4] u) => (float[6,4] y) { y = ScatterND(x, i, u) }",
        "(float[6,4] x, int64[a,4] i, float[b,4] u) => (float[6,4] y) { y = ScatterElements(x, i, u) }",
        "(float[n,t] x) => (float[n,50] v, int64[n,50] i) <int64[1] k = {50}> { v, i = TopK(x, k) }",
    ],
)
def test_generated_sizes_fit_each_other(graph):
    subject = onnx_subject(graph)
    assert subject.references[0].run(subject.data_sets[0].inputs)[0].size


@pytest.mark.parametrize(
    ("node", "right"),
    [
        ("Erf(x)", -0.8427007929497149),
        ("Gelu(x)", -0.15865525393145705),
        ('Gelu <approximate = "tanh"> (x)', -0.15880800939172325),
        ("HardSwish(x)", -1 / 3),
        (
            "If(yes) <then_branch = a () => (double[1] e) { e = Erf(x) }, "
            "else_branch = b () => (double[1] n) { n = Neg(x) }>",
            -0.8427007929497149,
        ),
    ],
)
def test_the_evaluator_is_exact_in_float64(node, right):
    graph = f"(double[1] x) => (double[1] y) <bool yes = {{1}}> {{ y = {node} }}"
    subject = onnx_subject(graph, np.array([-1.0]))
    evaluator = next(each for each in subject.references if each.name == "onnx.reference")
    np.testing.assert_allclose(evaluator.run([np.array([-1.0])])[0], [right], rtol=1e-14)


def test_a_random_output_that_no_reference_can_sample_is_not_the_compilers_fault():
    graph = (
        "(float16[40] x) => (float16[40] y) { r = RandomNormal <shape = [40], dtype = 10> () y = Add(x, r) }"
    )
    subject = onnx_subject(graph, np.zeros(40, np.float16), opset=17)
    result = judged(subject, reference_of(subject))
    assert (result.outcome, result.stage) == (Outcome.ERROR, Stage.REFERENCE)


@pytest.mark.parametrize(
    ("op", "padding", "stride", "right"),
    [
        ("MaxPool", "SAME_LOWER", 1, [1, 4, 5, 2, 4]),
        ("MaxPool", "SAME_UPPER", 1, [4, 5, 2, 4, 2]),
        ("MaxPool", "SAME_LOWER", 2, [1, 5, 4]),
        ("AveragePool", "SAME_LOWER", 1, [1, 4, 3.5, 1.5, 4]),
    ],
)
def test_a_dilated_pool_is_padded_for_its_whole_reach(op, padding, stride, right):
    node = f'{op} <auto_pad = "{padding}", dilations = [3], kernel_shape = [2], strides = [{stride}]> (x)'
    x = np.float32([[[5, 1, 4, 2, 2]]])
    subject = onnx_subject(f"(float[1,1,5] x) => (float[1,1,n] y) {{ y = {node} }}", x)
    assert reference_of(subject)[0].tolist() == [[right]]


def test_trilu_fills_strings_with_empty_ones():
    x = np.array([["a", "b"], ["c", "d"]], object)
    subject = onnx_subject("(string[2,2] x) => (string[2,2] y) { y = Trilu(x) }", x)
    assert reference_of(subject)[0].tolist() == [["a", "b"], ["", "d"]]


@pytest.mark.parametrize(("mode", "right"), [("down", [2, 2]), ("nearest", [2, 4]), ("up", [4, 4])])
def test_cast_like_rounds_as_it_is_told(mode, right):
    nodes = (
        f'like = Cast <to = 24> (x)  z = CastLike <round_mode = "{mode}"> (x, like)  y = Cast <to = 1> (z)'
    )
    x = np.float32([2.5, 3.5])
    subject = onnx_subject(f"(float[2] x) => (float[2] y) {{ {nodes} }}", x, opset=25)
    assert subject.references[1].run([x])[0].tolist() == right


def test_a_float64_grid_keeps_its_digits():
    node = "GridSample <align_corners = 1> (x, g)"
    graph = f"(double[1,1,1,2] x, double[1,1,1,2] g) => (double[1,1,1,1] y) {{ y = {node} }}"
    inputs = [np.array([[[[0.0, 2.0]]]]), np.array([[[[0.1, -1.0]]]])]
    np.testing.assert_allclose(onnx_subject(graph, *inputs).references[1].run(inputs)[0], 1.1, rtol=1e-15)


@pytest.mark.parametrize(
    ("stash_type", "single", "factor", "outcome"),
    [
        (1, True, 1, Outcome.PASS),
        (1, False, 1, Outcome.PASS),
        (1, True, 1.00001, Outcome.MISMATCH),
        (11, True, 1, Outcome.MISMATCH),
    ],
)
def test_a_float64_norm_may_be_as_coarse_as_its_stash_type(stash_type, single, factor, outcome):
    node = f"GroupNormalization <num_groups = 1, epsilon = 0.0, stash_type = {stash_type}> (x, s, b)"
    x = normal(3, 1, 40, dtype=np.float64)
    weights = "<double[1] s = {1}, double[1] b = {0}>"
    graph = f"(double[3,1,40] x) => (double[3,1,40] y) {weights} {{ y = {node} }}"
    inner = x.astype(np.float32) if single else x
    y = (inner - inner.mean(-1, keepdims=True)) / inner.std(-1, keepdims=True)
    assert judged(onnx_subject(graph, x, opset=21), [y.astype(np.float64) * factor]).outcome == outcome


@pytest.mark.parametrize(("factor", "blamed"), [(1, False), (1.2, True)])
def test_a_weighted_loss_may_round_each_product(factor, blamed):
    node = 'NegativeLogLikelihoodLoss <reduction = "sum"> (x, t, w)'
    x, t, w = np.float16([[3.002, 0], [0, -2.9]]), np.int64([0, 1]), np.float16([1.7, 1.7])
    subject = onnx_subject(
        f"(float16[2,2] x, int64[2] t, float16[2] w) => (float16 y) {{ y = {node} }}", x, t, w
    )
    result = judged(subject, [np.array(-(x * w).sum() * factor, np.float16)])
    assert (result.outcome == Outcome.MISMATCH) == blamed


@pytest.mark.parametrize(("factor", "outcome"), [(1, Outcome.PASS), (1.0001, Outcome.MISMATCH)])
def test_an_op_with_no_float64_kernel_has_noise_that_a_cast_to_float64_keeps(factor, outcome):
    x = normal(40) / 4
    subject = onnx_subject("(float[40] x) => (double[40] y) { a = Asinh(x)  y = Cast <to = 11> (a) }", x)
    last_bit = np.nextafter(reference_of(subject)[0].astype(np.float32), np.float32(9))
    assert judged(subject, [last_bit.astype(np.float64) * factor]).outcome == outcome
