"""Workarounds in kernels and control flow: each case is right with one, and shows IREE's fault without."""

import subprocess

import numpy as np
import pytest
from lowering.support import assert_same, compile_lowered, floats, lower_core, parse, run_core

from harness.backends.iree.builds import installed_program
from harness.cases import discover
from harness.lowering import Profile, lower_onnx
from harness.lowering.core.contraction import matmul
from harness.lowering.core.control import repeat
from harness.lowering.core.convolution import convolve
from harness.lowering.core.creation import constant, full
from harness.lowering.core.dtypes import int64
from harness.lowering.core.layout import flatten, swap_axes, with_shape
from harness.lowering.core.ordering import cumulate, search_sorted
from harness.lowering.core.reduction import best, reduce_sum
from harness.lowering.core.slicing import concat
from harness.lowering.core.sliding import Slide
from harness.lowering.core.softmax import softmax


def test_isolated_state():
    def doubled(x, z):
        other, start = (-z).settled(), abs(x).settled()
        return [other, *repeat(x.shape[0], [start], lambda _, state: [state * 2])]

    x, z = floats(2, 3), floats(3, 4)
    assert_same(run_core(doubled, x, z, dynamic=True), [-z, abs(x) * 4])
    neither = Profile.named("default", ["isolated-state", "loop-entry"])  # each copies the first state
    assert not np.array_equal(run_core(doubled, x, z, dynamic=True, profile=neither)[1], abs(x) * 4)


def test_loop_entry():
    def reused(x):
        rest = (x % 3).settled()
        total = reduce_sum(x).settled()
        [doubled] = repeat(3, [total], lambda _, state: [state * 2])
        return [cumulate(rest, 0) - rest, rest, doubled - total, total]

    x = np.int32([4, 9, -2, 5])
    assert_same(run_core(reused, x), [np.int32([0, 1, 1, 2]), x % 3, np.int32(7 * 16), np.int32(16)])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(reused, x, profile=Profile.named("default", ["loop-entry"]))


def test_chained_loops():
    body = "b (float[4] a, float[4] e) => (float[4] n, float[4] o) { n = Add(a, e)  o = Neg(a) }"
    scan = f"Scan <num_scan_inputs = 1, body = {body}>"
    nodes = f"c = Relu(x)  s, p = {scan} (h, c)  t, q = {scan} (h, p)  y = Add(c, q)"
    model = parse(f"g (float[8,4] x, float[4] h) => (float[8,4] y) {{ {nodes} }}")
    x, h = floats(8, 4), floats(4)

    def scanned(rows):
        return rows - h - np.cumsum(rows, 0)

    assert_same(compile_lowered(lower_onnx(model))(x, h), [scanned(scanned(x.clip(0))) + x.clip(0)])
    with pytest.raises(RuntimeError, match="cannot compile"):
        compile_lowered(lower_onnx(model, profile=Profile.named("default", ["chained-loops"])))


def test_the_steps_of_a_loop_that_always_stops_at_once_can_be_joined():
    nodes = "go = Less(i, zero)  n = Identity(a)  o = Identity(a)"
    body = f"b (int64 i, bool c, float[2,2] a) => (bool go, float[2,2] n, float[2,2] o) {{ {nodes} }}"
    constants = "<int64 two = {2}, int64 zero = {0}, bool yes = {1}, float[1,2,2] k = {1, 2, 3, 4}>"
    nodes = f"s, p = Loop <body = {body}> (two, yes, x)  y = Concat <axis = 0> (k, p)"
    model, x = parse(f"g (float[2,2] x) => (float[2,2,2] y) {constants} {{ {nodes} }}"), floats(2, 2)
    assert_same(compile_lowered(lower_onnx(model))(x), [np.float32([[[1, 2], [3, 4]], x])])


def test_join_order():
    def joined(x):
        earlier = (x * x).settled()
        return [concat([cumulate((x + 3).settled(), 0), earlier])]

    x = np.int32([4, 9, -2, 5])
    assert_same(run_core(joined, x), [np.int32([*np.cumsum(x + 3), *x * x])])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(joined, x, profile=Profile.named("default", ["join-order"]))


def test_static_tensors_grow_in_a_loop():
    def grow(x):
        def step(_, a, b):
            return [concat([a, x * 2]), concat([b, x + 1])]

        return repeat(x.shape[0], [full([0], 0.0), full([1], 5.0)], step)

    x = floats(40)
    expected = [np.tile(x * 2, 40), np.concatenate([np.float32([5]), np.tile(x + 1, 40)])]
    assert_same(run_core(grow, x, dynamic=True), expected)


def test_opaque_sizes():
    [selection] = discover(["onnx_node/test_sequence_map_identity_2_sequences_expanded"])
    subject = selection.cases[0].load()
    [data] = subject.data_sets
    assert_same(compile_lowered(lower_onnx(subject.model.proto))(*data.inputs), data.expected)
    faulty = lower_onnx(subject.model.proto, profile=Profile.named("default", ["opaque-sizes"]))
    with pytest.raises(Exception, match="OUT_OF_RANGE"):
        compile_lowered(faulty)(*data.inputs)


def test_loop_operands():
    def search(ordered, values):
        return [search_sorted(ordered.to(int64), values)]

    ordered, values = np.arange(0, 20000, 2, dtype=np.int32), np.int64([-1, 7, 8, 30000])
    for dynamic in (False, True):
        assert_same(run_core(search, ordered, values, dynamic=dynamic), [np.searchsorted(ordered, values)])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(search, ordered, values, profile=Profile.named("default", ["loop-operands"]))


def test_uniform_matmul():
    twos, w = np.full((100, 256), 2, np.float32), floats(256, 256)
    w[3, 5] = np.inf

    def products(v):
        stored = full(twos.shape, 2.0).settled()
        left = [stored, constant(twos), full([3, 1, 256], 0.0)]
        return [*(matmul(a, swap_axes(v)) for a in left), matmul(v, swap_axes(stored))]

    with np.errstate(invalid="ignore"):
        expected = [twos @ w.T, twos @ w.T, np.zeros((3, 1, 256), np.float32) @ w.T, w @ twos.T]
    assert_same(run_core(products, w), expected)
    faulty = Profile.named("default", ["uniform-matmul"])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(lambda v: [matmul(full(twos.shape, 0.0), swap_axes(v))], w, profile=faulty)


@pytest.mark.parametrize("stride", [2, 3])
def test_partial_reads(stride):
    def both(x, w):
        positive = abs(x).settled()
        return [positive, convolve(positive, w, None, [Slide(1, stride)] * 2)]

    x, w = floats(2, 4, 4, 4), floats(4, 4, 1, 1)
    expected = np.einsum("nchw,oc->nohw", abs(x)[..., ::stride, ::stride], w[..., 0, 0])
    assert_same(run_core(both, x, w), [abs(x), expected])
    assert not np.array_equal(
        run_core(both, x, w, profile=Profile.named("default", ["partial-reads"]))[0], abs(x)
    )


def test_paired_results():
    def largest(x):
        values, places = best(x, x.iota(2), 2)
        return [swap_axes(values), places]

    x = floats(2, 3, 4)
    assert_same(run_core(largest, x), [x.max(2).T, x.argmax(2)])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(largest, x, profile=Profile.named("default", ["paired-results"]))


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_refining_casts(shape):
    def both(x):
        doubled = (x * 2).settled()
        return [with_shape(doubled, shape), concat([flatten(doubled), constant(np.float32([1, 2]))])]

    x = floats(*shape)
    assert_same(run_core(both, x, dynamic=True), [x * 2, np.float32([*(x * 2).flat, 1, 2])])
    with pytest.raises(RuntimeError, match="cannot compile"):
        run_core(both, x, dynamic=True, profile=Profile.named("default", ["refining-casts"]))


def test_single_element():
    def product(x):
        return [matmul(x[1:], constant(np.float32([3])))]

    def lone_window(x, w):
        return [convolve(x, w, None, [Slide(1, 2), Slide(1)])]

    x, image, w = floats(2), floats(1, 1, 2, 1), floats(2, 1, 1, 1)
    assert_same(run_core(product, x), [x[1] * 3])
    assert_same(run_core(lone_window, image, w), [(w * image[0, 0, 0, 0]).reshape(1, 2, 1, 1)])
    for function, *inputs in ((product, x), (lone_window, image, w)):
        with pytest.raises(RuntimeError, match="cannot compile"):
            run_core(function, *inputs, profile=Profile.named("default", ["single-element"]))


def test_o3_reductions():
    def normalised(x, w):
        return [softmax(x + w[0])]

    def at_o3(profile):
        lowered = lower_core(normalised, x, w, dynamic=True, profile=Profile.named(profile))
        return compile_lowered(lowered, flags=["--iree-opt-level=O3"])(x, w)

    x, w = floats(2, 5, 24), floats(24, 24)
    weights = np.exp(x + w[0])
    assert_same(at_o3("o3"), [weights / weights.sum(-1, keepdims=True)])
    with pytest.raises(RuntimeError, match="cannot compile"):
        at_o3("default")


def test_tiled_convolutions():
    def convolved(x, w):
        return [convolve(x, w, None, [Slide(3)])]

    x, w = floats(1, 64, 130), floats(64, 64, 3)
    expected = np.einsum("nclk,ock->nol", np.lib.stride_tricks.sliding_window_view(x, 3, 2), w)
    tiled = lower_core(convolved, x, w, profile=Profile.named("tiled"))
    assert "linalg.conv" in str(lower_core(convolved, x, w).module) and "linalg.conv" not in str(tiled.module)
    assert_same(compile_lowered(tiled, flags=["--iree-opt-data-tiling=true"])(x, w), [expected])


def test_complex_constants():
    values = np.complex128([1 + 2j, 3 - 4j])
    assert_same(run_core(lambda _: [constant(values)], floats(1)), [values])
    plain = lower_core(lambda _: [constant(values)], floats(1), profile=Profile.named("plain"))
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-input-demote-f64-to-f32=false"]
    done = subprocess.run(
        [installed_program(), *flags, "-"], input=str(plain.module).encode(), capture_output=True
    )
    assert done.returncode and b"getStorageSize" in done.stderr
