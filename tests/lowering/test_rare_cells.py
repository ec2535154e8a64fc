"""Dtypes, attributes and neighbours that no node case has, each against onnxruntime or a known value."""

import numpy as np
import pytest
from lowering.support import assert_same, check, compile_lowered, floats, ints, parse, run_core

from harness.formats.onnx.references import onnx_evaluator
from harness.lowering import lower_onnx
from harness.lowering.core.creation import constant
from harness.lowering.core.reduction import reduce_sum


def run(graph, *inputs, opset=21):
    return compile_lowered(lower_onnx(parse(graph, opset)))(*inputs)


def words(*texts):
    return np.array(texts, object)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_a_pool_shares_what_its_stride_leaves_unused_between_both_ends(auto_pad):
    graph = f"""g (float[1,1,h,w] x) => (float[1,1,?,?] y) {{
        y = AveragePool<auto_pad="{auto_pad}", kernel_shape=[2,1], strides=[5,4]>(x) }}"""
    check(parse(graph), *([floats(1, 1, n, n)] for n in (6, 8, 9, 10)))


def test_grid_sample_keeps_bool():
    graph = """g (bool[1,1,1,2] x, float[1,1,3,2] at) => (bool[1,1,1,3] y) {
        y = GridSample<mode="nearest">(x, at) }"""
    at = np.float32([[[[-0.5, 0], [0.5, 0], [3, 0]]]])
    assert_same(run(graph, np.array([[[[False, True]]]]), at), [np.array([[[[False, True, False]]]])])


def test_a_float64_function_of_constants_inside_a_kernel():
    graph = """g (double[1,1,4,4] x) => (double[2,1,1,1] y)
        <double[2,4] boxes = {1.6,0.9,3,2.5, 0.75,0.8,3,2.5}, int64[2] batch = {0,0}> {
        y = RoiAlign(x, boxes, batch) }"""
    check(parse(graph), [floats(1, 1, 4, 4, dtype=np.float64)])


def test_a_loop_that_the_compiler_finds_to_end_at_once():
    graph = """g (bool go, float[4] x) => (float[4] y, float[?,4] all) <int64 most = {4}, int64 zero = {0}> {
        y, all = Loop(most, go, x) <
            body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t, float[4] u) {
                d = Less(i, zero)  t = Relu(s)  u = Neg(s) }> }"""
    check(parse(graph), [np.array(True), floats(4)])


def test_a_sequence_that_is_cut_at_a_run_time_position():
    graph = """g (float[2] a, float[3] b, int64 at) => (seq(float[?]) fewer, seq(float[?]) more) {
        s = SequenceConstruct(a, b, a)  fewer = SequenceErase(s, at)  more = SequenceInsert(s, b, at) }"""
    check(parse(graph), *([floats(2), floats(3), np.array(at)] for at in (0, 1, -1)))


def test_a_reduction_over_every_axis_that_is_given_at_run_time():
    graph = "g (float[a,b] x, int64[2] axes) => (float y) { y = ReduceSum<keepdims=0>(x, axes) }"
    check(parse(graph), [floats(2, 3), ints(0, 1)])


def test_strings_in_sequences():
    graph = """g (seq(string[?]) given, string[2] x, int64 at)
        => (seq(string[?]) s, string[?] one, string[?] all) {
        s = SequenceInsert(given, x, at)  one = SequenceAt(s, at)  all = ConcatFromSequence<axis=0>(s) }"""
    given, x = [words("a", "", "ccc"), words("é")], words("long one", "b")
    joined = words("a", "", "ccc", "long one", "b", "é")
    assert_same(run(graph, given, x, np.array(1)), [[given[0], x, given[1]], x, joined])


def test_unique_and_padded_strings():
    graph = """g (string[5] x) => (string[?] y, int64[?] first, int64[?] back, int64[?] n, string[7] wide)
        <int64[2] pads = {1,1}> { y, first, back, n = Unique(x)  wide = Pad(x, pads) }"""
    x = words("b", "ab", "a", "b", "")
    expected = [words("", "a", "ab", "b"), ints(4, 2, 1, 0), ints(3, 2, 1, 3, 0), ints(1, 1, 1, 2)]
    assert_same(run(graph, x), [*expected, words("", *x, "")])


def test_the_reference_keeps_float64_beside_a_float_attribute():
    graph = """g (double[1,1,1,1] q, double[1,1,2,1] k) => (double[1,1,1,1] y) {
        y = Attention<scale=0.75>(q, k, k) }"""
    q, k = np.ones((1, 1, 1, 1)), np.float64([1, 3]).reshape(1, 1, 2, 1)
    weights = np.exp(0.75 * k.ravel())
    [y] = onnx_evaluator(parse(graph, 23)).run(None, {"q": q, "k": k})
    assert y.item() == pytest.approx(weights @ k.ravel() / weights.sum(), rel=1e-14)


def test_a_folded_sum_is_one_operand_of_the_kernel_that_reads_it():
    def biased(x):
        return [x + reduce_sum(constant(terms), 0)]

    x, terms = floats(300, 4), floats(40, 4)
    assert_same(run_core(biased, x), [x + terms.sum(0)])
