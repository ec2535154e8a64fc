import ml_dtypes
import numpy as np
import pytest
from onnx_samples import NEG, load, reference_outputs

from harness.core.case import DataSet
from harness.core.errors import LoadError

ADD = "(float[batch,3] a, float[batch,3] b) => (float[batch,3] y) { y = Add(a, b) }"
LOOP = """(int64 n, bool go, float[2] x) => (float[2] y, float[?,2] all) {
    y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] s) {
        d = Identity(c) w = Add(v, v) s = Identity(v) }> }"""


def inputs(graph, **options):
    return load(graph, **options).data_sets[0].inputs


def test_the_seed_fixes_the_inputs():
    np.testing.assert_array_equal(inputs(ADD), inputs(ADD))
    assert not np.array_equal(inputs(ADD), inputs(ADD, seed=1))
    assert not np.array_equal(*inputs(ADD))


@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        ("(float[2,6] x, int64[3] s) => (float[3,?,?] y) { y = Reshape(x, s) }", (3, 1, 4)),
        ("(float[3,1] x, int64[2] s) => (float[3,5] y) { y = Expand(x, s) }", (3, 5)),
        ("(float[2,3] x, int64[2] r) => (float[?,?] y) { y = Tile(x, r) }", (4, 6)),
        (
            "(float[4,5] x, int64[1] a, int64[1] b, int64[1] c) => (float[4,2] y) { y = Slice(x, a, b, c) }",
            (4, 2),
        ),
        ("(float[2,3] x, int64[4] p) => (float[5,3] y) { y = Pad(x, p) }", (5, 3)),
        ("(float[2,3,4] x, int64[1] a) => (float[2,4] y) { y = ReduceSum<keepdims=0>(x, a) }", (2, 4)),
        ("(float[2,7] x, int64[1] k) => (float[2,3] y, int64[2,3] i) { y, i = TopK(x, k) }", (2, 3)),
        ('(float[1,1,3,3] x, float[4] s) => (float[1,1,7,6] y) { y = Resize(x, "", s) }', (1, 1, 7, 6)),
        ("(float[?,?] a, float[?,?] b) => (float[?,?] y) { y = MatMul(a, b) }", (4, 4)),
        ("(float[n,c,h,w] x, float[4,3,7,7] k) => (float[?,?,?,?] y) { y = Conv(x, k) }", (2, 4, 26, 26)),
        ("(float[n] x, float[n] d) => (float[n] y) { r = Sqrt(x) y = Div(r, d) }", (2,)),
    ],
)
def test_sizes_follow_from_the_ops(graph, shape):
    output = reference_outputs(load(graph))[0]
    assert output.shape == shape
    assert np.isfinite(output).all()


def test_indices_cover_the_table_through_casts_and_reshapes():
    graph = """(int32[200] ids, float[n,2] table) => (float[1,200,2] y) <int64[1] zero = {0}> {
        wide = Cast<to=7>(ids) row = Unsqueeze(wide, zero) y = Gather(table, row) }"""
    assert set(inputs(graph, dims={"n": 13})[0]) == set(range(13))


def test_scatter_indices_do_not_collide():
    graph = "(float[5,2] x, int64[5,1] i, float[5,2] u) => (float[5,2] y) { y = ScatterND(x, i, u) }"
    assert sorted(inputs(graph)[1].ravel()) == [0, 1, 2, 3, 4]


def test_a_loop_runs_a_few_times():
    assert reference_outputs(load(LOOP))[1].shape == (3, 2)


def test_both_branches_are_taken():
    subject = load("""(bool c, float x) => (float y) { y = If(c) <
        then_branch = t () => (float p) { p = Neg(x) }, else_branch = e () => (float q) { q = Abs(x) }> }""")
    assert {bool(data.inputs[0]) for data in subject.data_sets} == {False, True}


def test_a_given_input_sets_the_size_of_the_others(workdir):
    np.save("a.npy", np.ones((7, 3), np.float32))
    a, b = inputs(ADD, inputs={"a": workdir / "a.npy"})
    assert (a == 1).all()
    assert b.shape == (7, 3)


def test_a_given_input_discards_stored_outputs(workdir):
    x = np.zeros((2, 3), np.float32)
    np.save("x.npy", x + 1)
    (data,) = load(NEG, [DataSet([x], [x])], inputs={"x": workdir / "x.npy"}).data_sets
    assert data.expected is None
    assert (data.inputs[0] == 1).all()


def test_a_given_bfloat16_input(workdir):
    np.save("x.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    (x,) = inputs("(bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }", inputs={"x": workdir / "x.npy"})
    assert (x.dtype, x.tolist()) == (ml_dtypes.bfloat16, [1.5, -2])


@pytest.mark.parametrize(
    ("name", "array", "dims", "cause"),
    [
        ("a", np.ones((2, 4), np.float32), {}, r"has shape \[2, 4\], and the model takes \[batch, 3\]"),
        ("a", np.ones((2, 3)), {}, "has dtype float64"),
        ("a", np.array([{}]), {}, "cannot be read as a .npy array"),
        ("a", np.ones((2, 3), np.float32), {"batch": 5}, "'batch' is 5 elsewhere"),
        ("a", np.ones((2, 3), np.float32), {"bacth": 2}, "did you mean 'batch'"),
        ("aa", np.ones((2, 3), np.float32), {}, "did you mean 'a'"),
    ],
)
def test_a_bad_given_input(workdir, name, array, dims, cause):
    np.save("v.npy", array)
    with pytest.raises(LoadError, match=cause):
        load(ADD, inputs={name: workdir / "v.npy"}, dims=dims)


def test_rejected_inputs_come_with_advice():
    subject = load("""(int64[4] i, float[3] t) => (float[4] y) <int64 far = {50}> {
        j = Add(i, far) y = Gather(t, j) }""")
    for reference in subject.references:
        with pytest.raises(RuntimeError, match=r"--input NAME=FILE\.npy"):
            reference.run(subject.data_sets[0].inputs)
