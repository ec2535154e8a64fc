import numpy as np
import pytest
from lowering.node_batches import jit_lowered
from lowering.support import assert_same, check, compile_lowered, floats, ints, onnxruntime_outputs, parse

from harness.lowering import lower_onnx

YES, NO = np.array(True), np.array(False)


def test_consumers_move_into_branches_that_differ_in_rank():
    model = parse("""g (float[N,M] x) => (float[?] y) <int64[1] one = {1}, int64[1] rest = {-1}> {
        width = Shape <start = 1> (x)
        narrow = Equal(width, one)
        v = If(narrow) <then_branch = t () => (float[?] a) { a = Squeeze(x, one) },
                        else_branch = e () => (float[?,?] b) { b = Identity(x) }>
        s = Softmax(v)
        y = Reshape(s, rest)
    }""")
    check(model, [floats(3, 1)], [floats(3, 2)])


def test_a_branch_that_cannot_be_valid_fails_only_when_taken():
    model = parse("""g (bool c, float[2] x, float[3] z) => (float[?] y) {
        y = If(c) <then_branch = t () => (float[?] a) { a = Neg(x) },
                   else_branch = e () => (float[?] b) { b = Add(x, z) }>
    }""")
    function = compile_lowered(lower_onnx(model))
    assert_same(function(YES, floats(2), floats(3)), [-floats(2)])
    with pytest.raises(Exception, match="do not broadcast"):
        function(NO, floats(2), floats(3))


def test_a_loop_with_growing_state_an_early_exit_and_scan_outputs():
    model = parse("""g (int64 n, bool go, float[N] x) => (float[?] grown, float[?,?] steps)
            <int64 last = {2}> {
        grown, steps = Loop(n, go, x) <body = b (int64 i, bool c, float[?] s)
                                        => (bool d, float[?] t, float[?] u) {
            f = Cast <to = 1> (i)
            u = Mul(x, f)
            t = Concat <axis = 0> (s, u)
            d = Less(i, last)
        }>
    }""")
    check(
        model,
        [np.array(2), YES, floats(3)],
        [np.array(2**63 - 1), YES, floats(2)],
        [np.array(1), YES, floats(1)],
    )


def test_nested_loops_swap_their_state():
    model = parse("""g (int64 n, float[N] x, float[N] y) => (float[N] p, float[N] q) {
        p, q = Loop(n, , x, y) <body = outer (int64 i, bool c, float[N] a, float[N] b)
                                          => (bool d, float[N] a2, float[N] b2) {
            d = Identity(c)
            b2, a2 = Loop(i, , a, b) <body = inner (int64 j, bool e, float[N] u, float[N] v)
                                              => (bool f, float[N] u2, float[N] v2) {
                f = Identity(e)
                u2 = Identity(v)
                v2 = Add(u, v)
            }>
        }>
    }""")
    check(model, *([np.array(n), floats(3), floats(3, seed=1)] for n in (0, 1, 4)))


def test_scan_with_axes_and_directions():
    model = parse("""g (float[N] s, float[N,T] x) => (float[N] total, float[N,T] running) {
        total, running = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[N] a, float[N] item) => (float[N] c, float[N] d) { c = Add(a, item)  d = Neg(c) }>
    }""")
    check(model, [floats(2), floats(2, 5)], [floats(3), floats(3, 1)])


def test_sequences_of_run_time_length():
    model = parse("""g (seq(float[?,2]) s, float[?,2] x, int64 at) =>
            (seq(float[?,2]) edited, float[?,2] item, float[?,2] joined, seq(float[2]) rows, int64 length) {
        longer = SequenceInsert(s, x, at)
        edited = SequenceErase(longer)
        item = SequenceAt(s, at)
        joined = ConcatFromSequence <axis = 0> (longer)
        rows = SplitToSequence <keepdims = 0> (x)
        length = SequenceLength(edited)
    }""")
    items = [floats(1, 2), floats(3, 2), floats(2, 2)]
    check(model, [items, floats(4, 2), np.array(1)], [items[:1], floats(2, 2), np.array(-1)])


def test_optionals_come_in_and_go_out():
    model = parse("""g (optional(float[?]) maybe, float[2] x) => (float[?] y, optional(float[?]) same) {
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = t () => (float[?] a) { a = OptionalGetElement(maybe) },
                     else_branch = e () => (float[2] b) { b = Neg(x) }>
        same = Identity(maybe)
    }""")
    function = compile_lowered(lower_onnx(model))
    assert_same(function(floats(3), floats(2)), [floats(3), floats(3)])
    assert_same(function(None, floats(2)), [-floats(2), None])


def test_a_counter_and_a_condition_of_shape_one_raise_the_rank_of_the_state():
    model = parse("""g (int64[1] n, bool[1] go, float x) => (float[] y, int64[?,1] counts, bool[?,1] flags) {
        y, counts, flags = Loop(n, go, x) <body = b (int64[1] i, bool[1] c, float[] s)
                                            => (bool[1] d, float[] t, int64[1] k, bool[1] f) {
            d = Identity(c)  f = Not(c)  k = Mul(i, i)
            step = Cast <to = 1> (i)
            t = Add(s, step)
        }>
    }""")
    function = jit_lowered(lower_onnx(model))
    for n in (1, 4):
        inputs = [ints(n), YES[None], floats()]
        assert_same(function(*inputs), onnxruntime_outputs(model, inputs))


def test_outputs_written_in_place_stay_apart():
    """Two outputs of one size, in an inner loop whose earlier result is still needed."""
    model = parse("""g (int64 n, float[N] x) => (float[?,?] last, float[?,?,?] all) {
        first = Mul(x, x)
        last, all = Loop(n, , first) <body = outer (int64 i, bool c, float[] before)
                                        => (bool d, float[] after, float[] shown) {
            d = Identity(c)
            shift = Cast <to = 1> (i)
            total, up, down = Loop(n, , x) <body = inner (int64 j, bool e, float[?] s)
                                              => (bool f, float[?] t, float[?] p, float[?] q) {
                f = Identity(e)  t = Add(s, shift)  p = Abs(t)  q = Neg(t)
            }>
            after = Identity(up)
            shown = Add(down, before)
        }>
    }""")
    check(model, *([np.array(n), floats(3)] for n in (1, 9)))
