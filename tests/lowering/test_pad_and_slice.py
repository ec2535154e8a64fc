"""Seeded draws over the attributes of Pad and Slice, against onnxruntime."""

import numpy as np
import pytest
from lowering.support import check, floats, ints, parse

SHAPE = (4, 5, 6)
MODES = ("constant", "edge", "reflect", "wrap")


def draw_slice(rng):
    axes = rng.permutation(3)[:2] - 3 * rng.integers(0, 2, 2)
    ends = rng.choice([*range(-8, 9), 2**62, -(2**63)], 2)
    return [
        ints(*values) for values in (rng.integers(-8, 9, 2), ends, axes, rng.choice([-3, -1, 1, 1, 2], 2))
    ]


def draw_pad(rng, mode):
    # onnxruntime reflects no further than the axis is long, and crops wrongly before it wraps.
    low, high = {"constant": (-1, 7), "edge": (-1, 7), "reflect": (0, 4), "wrap": (0, 4)}[mode]
    return [rng.integers(low, high, 4), rng.permutation(3)[:2]]


def model_of(calls, constants, dynamic):
    """`calls` read `x`, and the arrays in `constants` as c0, c1 and so on."""
    shape = "?,?,?" if dynamic else ",".join(map(str, SHAPE))
    outputs = ", ".join(f"float[?,?,?] y{i}" for i in range(len(calls)))
    values = "".join(f", int64[{len(c)}] c{i} = {{{','.join(map(str, c))}}}" for i, c in enumerate(constants))
    nodes = "\n".join(f"y{i} = {call}" for i, call in enumerate(calls))
    return parse(f"g (float[{shape}] x) => ({outputs}) <float fill = {{1.5}}{values}> {{ {nodes} }}")


@pytest.mark.parametrize("dynamic", [False, True])
def test_slice_with_constant_arguments(dynamic):
    rng = np.random.default_rng([1, dynamic])
    constants = [array for _ in range(24) for array in draw_slice(rng)]
    calls = [f"Slice(x, c{i}, c{i + 1}, c{i + 2}, c{i + 3})" for i in range(0, len(constants), 4)]
    check(model_of(calls, constants, dynamic), [floats(*SHAPE)])


@pytest.mark.parametrize("dynamic", [False, True])
def test_pad_with_constant_arguments(dynamic):
    rng = np.random.default_rng([2, dynamic])
    constants = [array for mode in MODES * 3 for array in draw_pad(rng, mode)]
    calls = [f'Pad <mode = "{mode}"> (x, c{2 * i}, fill, c{2 * i + 1})' for i, mode in enumerate(MODES * 3)]
    check(model_of(calls, constants, dynamic), [floats(*SHAPE)])


def test_slice_with_run_time_arguments():
    model = parse("""g (float[?,?,?] x, int64[2] starts, int64[2] ends, int64[2] axes, int64[2] steps)
        => (float[?,?,?] y) { y = Slice(x, starts, ends, axes, steps) }""")
    rng = np.random.default_rng(3)
    check(model, *([floats(*rng.integers(1, 7, 3)), *draw_slice(rng)] for _ in range(200)))


@pytest.mark.parametrize("mode", MODES)
def test_pad_with_run_time_arguments(mode):
    model = parse(f"""g (float[?,?,?] x, float fill, int64[4] pads, int64[2] axes)
        => (float[?,?,?] y) {{ y = Pad <mode = "{mode}"> (x, pads, fill, axes) }}""")
    rng = np.random.default_rng(4)
    check(model, *([floats(*rng.integers(4, 7, 3)), floats(seed=i), *draw_pad(rng, mode)] for i in range(50)))
