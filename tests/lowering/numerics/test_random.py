"""Random ops have their distributions, and no two draws share a stream."""

import math

import numpy as np
import pytest
from lowering.support import compile_lowered, parse, run_core

from harness.lowering import lower_onnx
from harness.lowering.core import random
from harness.lowering.core.control import together
from harness.lowering.core.creation import constant, full
from harness.lowering.core.dtypes import bfloat16, float32

COUNT = 2**16
WEIGHTS = np.array([0, 1, 0, 3, 4, 0], np.float32)


@pytest.fixture(scope="module")
def draws():
    shape = (COUNT,)
    makers = {
        "bits": lambda: random.bits(shape),
        "uniform": lambda: random.uniform(shape, float32, -1, 3),
        "another": lambda: random.uniform(shape, float32),
        "coarse": lambda: random.uniform(shape, bfloat16, 1, 2),
        "normal": lambda: random.normal(shape, float32),
        "exponential": lambda: random.exponential(shape, float32),
        "integers": lambda: random.integers(shape, -2, 3),
        "flips": lambda: random.bernoulli(shape, 0.3),
        "chosen": lambda: random.choose(constant(WEIGHTS), COUNT),
        "gamma": lambda: random.gamma(full(shape, 0.5)),
        "poisson": lambda: random.poisson(full(shape, 2.5)),
    }
    return dict(zip(makers, run_core(lambda: together(*(make() for make in makers.values()))), strict=True))


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("uniform", lambda x: (x + 1) / 4),
        ("normal", lambda x: math.erfc(-x / math.sqrt(2)) / 2),
        ("exponential", lambda x: -math.expm1(-x)),
        ("gamma", lambda x: math.erf(math.sqrt(x))),
    ],
)
def test_continuous(name, distribution, draws):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    levels = np.vectorize(distribution)(np.sort(draws[name]).astype(np.float64))
    assert np.abs(levels - np.arange(COUNT) / COUNT).max() < 1.95 / math.sqrt(COUNT)


@pytest.mark.parametrize(
    ("name", "chances"),
    [
        ("integers", {-3: 0, **dict.fromkeys(range(-2, 3), 0.2), 3: 0}),
        ("flips", {True: 0.3}),
        ("chosen", dict(enumerate([*WEIGHTS / 8, 0]))),
        ("poisson", {k: math.exp(-2.5) * 2.5**k / math.factorial(k) for k in range(8)}),
    ],
)
def test_discrete(name, chances, draws):
    for value, chance in chances.items():
        assert abs(np.mean(draws[name] == value) - chance) <= 4 * math.sqrt(chance / COUNT), value


def test_every_bit_is_fair_and_unrelated_to_the_next_element(draws):
    signs = np.unpackbits(draws["bits"].view(np.uint8)).reshape(COUNT, 64).astype(np.float32) * 2 - 1
    assert np.abs(signs.mean(axis=0)).max() < 5 / math.sqrt(COUNT)
    assert np.abs(signs[1:].T @ signs[:-1] / COUNT).max() < 5 / math.sqrt(COUNT)


def test_draws_are_unrelated(draws):
    table = np.corrcoef([values.astype(np.float64) for values in draws.values()])
    assert np.abs(table - np.eye(len(draws))).max() < 4.5 / math.sqrt(COUNT)


def test_rounding_never_reaches_the_upper_bound(draws):
    assert (draws["coarse"].min(), draws["coarse"].max()) == (1, 2 - 2**-7)


def test_nodes_and_loop_steps_draw_anew_unless_they_share_a_seed():
    model = parse("""
        graph (int64 steps) => (float[4] a, float[4] b, float[4] c, float[?, 4] rows) {
            a = RandomUniform<shape = [4], seed = 1.0>()
            b = RandomUniform<shape = [4], seed = 1.0>()
            c = RandomUniform<shape = [4], seed = 2.0>()
            rows = Loop(steps, "") <body = step (int64 i, bool go) => (bool again, float[4] row) {
                again = Identity(go)
                row = RandomUniform<shape = [4]>()
            }>
        }""")
    a, b, c, rows = compile_lowered(lower_onnx(model))(np.array(3))
    np.testing.assert_array_equal(a, b)
    assert len({*a, *c, *rows.ravel()}) == 20
