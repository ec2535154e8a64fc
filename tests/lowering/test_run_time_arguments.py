"""One compiled module must serve any value of a shape-like input, which the node cases never vary."""

import itertools

import numpy as np
from lowering.support import check, floats, ints, parse


def test_axes():
    model = parse("""g (float[?,?,?] x, int64[2] axes, int64 axis) =>
            (float[?] total, float[?,?,?] peak, float[?,?,?,?,?] spread,
             float[?,?,?] back, float[?,?,?] running) {
        total = ReduceSum <keepdims = 0> (x, axes)
        peak = ReduceMax(x, axes)
        spread = Unsqueeze(x, axes)
        back = Squeeze(spread, axes)
        running = CumSum <reverse = 1, exclusive = 1> (x, axis)
    }""")
    choices = [((0, 1), 0), ((2, 0), -1), ((-1, 1), 1)]
    check(model, *([floats(2, 3, 5), ints(*axes), np.array(axis)] for axes, axis in choices))


def test_shapes():
    model = parse("""g (float[?,?,?] x, int64[3] shape, int64[3] repeats) =>
            (float[?,?,?] reshaped, float[?,?,?] tiled, float[?,?,?] expanded) {
        reshaped = Reshape(x, shape)
        tiled = Tile(x, repeats)
        expanded = Expand(x, repeats)
    }""")
    check(
        model,
        [floats(2, 1, 6), ints(0, -1, 2), ints(1, 3, 1)],
        [floats(1, 4, 1), ints(2, 1, -1), ints(2, 1, 3)],
    )


def test_data_dependent_sizes():
    model = parse("""g (int32[?,?] x, int64[1] k, bool[?] keep) => (int64[2,?] found, int32[?,?] top,
            int64[?,?] where, int32[?,?] kept, int32[?,?] rows,
            int64[?] first, int64[?] inverse, int64[?] counts) {
        found = NonZero(x)
        top, where = TopK(x, k)
        kept = Compress <axis = 1> (x, keep)
        wide = Cast <to = 7> (x)
        distinct, first, inverse, counts = Unique <axis = 0, sorted = 0> (wide)
        rows = Cast <to = 6> (distinct)
    }""")
    rng = np.random.default_rng(0)
    sets = [
        [rng.integers(0, high, shape).astype(np.int32), ints(k), rng.random(shape[1]) < chance]
        for high, shape, k, chance in [(2, (19, 3), 2, 0.7), (9, (2, 37), 37, 0.5), (1, (3, 2), 1, 0)]
    ]
    check(model, *sets)


def test_scatters_with_few_and_with_many_repeated_indices():
    for count in (5, 150):
        model = parse(f"""g (float[7,3] x, int64[{count},2] i, float[{count},2] u, int64[{count},1] j,
                float[{count},3] v) => (float[7,3] a, float[7,3] b) {{
            a = ScatterElements <reduction = "add"> (x, i, u)
            b = ScatterND <reduction = "max"> (x, j, v)
        }}""")
        index = np.random.default_rng(count).integers(-7, 7, (count, 2))
        check(model, [floats(7, 3), index, floats(count, 2), index[:, :1].copy(), floats(count, 3)])


def test_integer_arithmetic_at_its_edges():
    model = parse("""g (int32[?] a, int32[?] b, uint32[?] c, uint32[?] d) =>
            (int32[?] q, int32[?] m, int32[?] f, uint32[?] uq, uint32[?] top, bool[?] below) {
        q = Div(a, b)
        m = Mod(a, b)
        f = Mod <fmod = 1> (a, b)
        uq = Div(c, d)
        top = Max(c, d)
        below = Less(c, d)
    }""")
    signed = np.int32(list(itertools.product([-7, -6, 0, 7, 2**31 - 1], [-3, -1, 2]))).T.copy()
    unsigned = np.uint32(list(itertools.product([0, 7, 2**32 - 1], [1, 3, 2**31 + 1]))).T.copy()
    check(model, [*signed, *unsigned])


def test_products_broadcast_their_batches():
    model = parse("""g (float[?,1,?,K] a, float[?,K,?] b, float[K] v) =>
            (float[?,?,?,?] c, float[?,?,?] d, float[?,?] e, float[?,?,?,?] f) {
        c = MatMul(a, b)
        d = MatMul(a, v)
        e = MatMul(v, b)
        f = Einsum <equation = "xuik,bkj,k->xubj"> (a, b, v)
    }""")
    check(
        model,
        [floats(2, 1, 3, 4), floats(5, 4, 2), floats(4)],
        [floats(1, 1, 1, 2), floats(1, 2, 3), floats(2)],
    )
