"""Ranks and lengths that a model leaves open: lowered for any input where possible, else specialised."""

import numpy as np
import pytest
from lowering.node_batches import Call, check_calls, jit_lowered
from lowering.support import assert_same, check, compile_lowered, floats, ints, onnxruntime_outputs, parse

from harness.core.case import shapes_of
from harness.lowering import Unsupported, lower_onnx

NOTHING = np.zeros(0, np.float32)


def check_for_shapes(model, *inputs):
    lowered = lower_onnx(model, input_shapes=shapes_of(inputs))
    assert_same(jit_lowered(lowered)(*inputs), onnxruntime_outputs(model, inputs))
    return lowered


def test_lists_of_open_length():
    x = floats(4, 5, 3)
    calls = [
        Call("Slice", [x, ints(1, 2), ints(3, 5)]),
        Call("Slice", [x, ints(-1), ints(0), ints(-2), ints(-2)]),
        Call("Slice", [x, ints(1, 1), ints(2, 4), ints(2, 0)]),
        Call("ReduceSum", [x, ints(0, -1)]),
        Call("ReduceMax", [x, ints()]),
        Call("ReduceMean", [x, ints()], {"noop_with_empty_axes": 1}),
        Call("Pad", [x, ints(1, 0, 2, -1), floats(1), ints(2, 0)]),
        Call("Pad", [x, ints(1, 0, 0, 0, 0, 1), NOTHING], expected=[np.pad(x, [(1, 0), (0, 0), (0, 1)])]),
        Call("Split", [x, ints(1, 3)], outputs=2),
    ]
    check_calls(calls, dynamic=True)


def test_an_empty_operand_of_concat_need_not_fit_the_others():
    model = parse("""g (float[?,?] a, float[?,?] b, float[?,?] c) => (float[?,?] y) {
        y = Concat <axis = 0> (a, b, c)
    }""")
    shapes = [((0, 1), (2, 3), (1, 3)), ((2, 3), (0, 7), (1, 3)), ((0, 0), (0, 9), (1, 2)), ((0, 2),) * 3]
    check(model, *([floats(*shape) for shape in group] for group in shapes))


def test_the_static_width_of_an_operand_holds_unless_it_is_empty():
    model = parse("g (float[N,1] a, float[M,W] b) => (float[?,?] y) { y = Concat <axis = 0> (a, b) }")
    assert not check_for_shapes(model, floats(2, 1), floats(3, 1)).specialised
    assert "empty operand" in check_for_shapes(model, floats(0, 1), floats(3, 4)).specialised


def test_shapes_are_not_used_where_the_declared_types_do():
    model = parse("g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }")
    lowered = lower_onnx(model, input_shapes=[(2, 3)])
    assert lowered.serves_any_shapes and lowered.text() == lower_onnx(model).text()


def test_an_input_with_no_rank():
    model = parse("g (float[] x) => (float[] y) { y = Softmax(x) }")
    with pytest.raises(Unsupported, match="inputs' shapes") as caught:
        lower_onnx(model)
    assert caught.value.refusals[0].needs_shapes
    for shape in [(4,), (2, 1, 3)]:
        lowered = check_for_shapes(model, floats(*shape))
        assert "rank is not declared" in lowered.specialised and not lowered.serves_any_shapes


def test_a_sequence_of_tensors_with_no_rank():
    model = parse("g (seq(float[]) s) => (float[] y) <int64 one = {1}> { y = SequenceAt(s, one) }")
    assert check_for_shapes(model, [floats(2), floats(3, 2)]).specialised


@pytest.mark.parametrize("declared", ["", "?", "?,?"])
def test_squeeze_with_no_axes_is_specialised_only_where_it_guessed_wrong(declared):
    model = parse(f"g (float[N,1,5] x) => (float[{declared}] y) {{ y = Squeeze(x) }}")
    for batch in (1, 2):
        lowered = lower_onnx(model, input_shapes=[(batch, 1, 5)])
        assert_same(jit_lowered(lowered)(floats(batch, 1, 5)), [floats(batch, 1, 5).squeeze()])
        assert bool(lowered.specialised) == ((batch == 1) != (declared == "?"))
        assert not lowered.serves_any_shapes


def test_a_wrong_guess_that_breaks_a_later_node():
    model = parse(
        "g (float[N,5] x, float[2] z) => (float[] y) { s = Squeeze(x)  y = Concat <axis = 0> (s, z) }"
    )
    assert "Squeeze" in check_for_shapes(model, floats(1, 5), floats(2)).specialised


@pytest.mark.parametrize(
    ("node", "rank", "listed"),
    [
        ("Reshape(x, v)", 2, ints(3, -1)),
        ("Expand(x, v)", 3, ints(3, 4)),
        ("Squeeze(x, v)", 2, ints(-1)),
        ("Unsqueeze(x, v)", 5, ints(0, 2)),
        ("ReduceSum <keepdims = 0> (x, v)", 1, ints(2, 0)),
    ],
)
def test_a_rank_that_follows_from_a_length_is_declared_or_specialised_on(node, rank, listed):
    for declared in ("", ",".join("?" * rank)):
        model = parse(f"g (float[2,3,1] x, int64[N] v) => (float[{declared}] y) {{ y = {node} }}")
        assert bool(check_for_shapes(model, floats(2, 3, 1), listed).specialised) == (not declared)


@pytest.mark.parametrize("user", ["GRU <hidden_size = 1> (v, w, r)", "DepthToSpace <blocksize = 1> (u)"])
def test_a_branch_of_a_rank_that_the_next_op_cannot_take(user):
    model = parse(f"""g (bool c, float[2,3] x, float[1,3,3] w, float[1,3,1] r) => (float[] y)
            <int64[1] zero = {{0}}> {{
        v = If(c) <then_branch = t () => (float[] a) {{ a = Unsqueeze(x, zero) }},
                   else_branch = e () => (float[] b) {{ b = Identity(x) }}>
        u = Unsqueeze(v, zero)
        y = {user}
    }}""")
    check_for_shapes(model, np.array(True), floats(2, 3), floats(1, 3, 3), floats(1, 3, 1))


def test_an_output_whose_rank_a_value_decides():
    model = parse("""g (bool c, float[2,1] x) => (float[] y, float[2,1] z) {
        y = If(c) <then_branch = t () => (float[] a) { a = Squeeze(x) },
                   else_branch = e () => (float[] b) { b = Neg(x) }>
        z = Abs(x)
    }""")
    check(model, *([np.array(c), floats(2, 1)] for c in (True, False)))


def test_bool_stays_bool():
    mask = floats(1, 4, 6) > 0
    image = mask.reshape(1, 1, 2, 2, 2, 3).transpose(0, 1, 4, 2, 5, 3).reshape(1, 1, 4, 6)
    blocks = Call("Col2Im", [mask, ints(4, 6), ints(2, 2)], {"strides": [2, 2]}, expected=[image])
    check_calls([Call("Trilu", [mask], {"upper": 0}), blocks])


def test_a_guess_that_no_shapes_can_settle_is_a_refusal_and_no_invalid_model():
    text = """g (float[2,5] x, int64[1] a, float[2,1] z) => (float[2,6] y) %s {
        u = Unsqueeze(x, a)  s = Squeeze(u)  y = Concat <axis = 1> (s, z) }"""
    with pytest.raises(Unsupported, match=r"Squeeze.*open until run time.*Concat"):
        lower_onnx(parse(text % ""))
    check_for_shapes(parse(text % "<float[?,?] s>"), floats(2, 5), ints(1), floats(2, 1))


def test_many_constant_indices_from_the_end_of_an_open_axis():
    listed = ", ".join(str(-1 - i) for i in range(40))
    nodes = "n = Shape(x)  j = Add(i, n)  y = Gather(x, j)"
    model = parse(f"g (float[N] x) => (float[40] y) <int64[40] i = {{{listed}}}> {{ {nodes} }}")
    x = floats(50)
    assert_same(compile_lowered(lower_onnx(model))(x), [x[:9:-1]])


def test_determinants_of_a_size_that_several_axes_name():
    model, x = parse("g (float[N,M,N,N] x) => (float[N,M] y) { y = Det(x) }"), floats(3, 2, 3, 3)
    assert_same(compile_lowered(lower_onnx(model))(x), [np.linalg.det(x)])


def test_a_reshape_to_one_axis_of_a_run_time_size_can_be_joined():
    nodes = "flat = Reshape(x, shape)  y = Concat <axis = 0> (flat, z)"
    model, x, z = (
        parse(f"g (float[1,1] x, int64[1] shape, float[1] z) => (float[2] y) {{ {nodes} }}"),
        floats(1, 1),
        floats(1),
    )
    assert_same(compile_lowered(lower_onnx(model))(x, ints(-1), z), [np.concatenate([x[0], z])])
