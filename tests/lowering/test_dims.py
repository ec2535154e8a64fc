import itertools
import operator
import random

import pytest

from harness.lowering.core import dims
from harness.lowering.core.slicing import slice_bounds
from harness.lowering.errors import Malformed, Refuse

ATOMS = {
    "same": lambda a: a,
    "min": min,
    "max": max,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
    "select": lambda c, a, b: a if c else b,
    "floordiv": operator.floordiv,
}
# Each operation on symbols, and on plain ints. Divisors are made positive.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (dims.smin, min),
    (dims.smax, max),
    (dims.less, ATOMS["less"]),
    (dims.equal, ATOMS["equal"]),
    (lambda a, b: a // dims.smax(b, 1), lambda a, b: a // max(b, 1)),
    (lambda a, b: a % dims.smax(b, 1), lambda a, b: a % max(b, 1)),
    (lambda a, b: dims.select(dims.less(a, 0), b, a), lambda a, b: b if a < 0 else a),
]


def evaluate(dim):
    """A test's symbol holds its value where a real one holds an SSA value."""
    if not isinstance(dim, dims.Sym):
        return dim

    def atom(a):
        return a.args[0] if a.op == "value" else ATOMS[a.op](*map(evaluate, a.args))

    return sum(c * dims.product(map(atom, monomial)) for monomial, c in dim.terms)


@pytest.mark.parametrize("seed", range(4))
def test_simplification_keeps_the_value_and_true_bounds(seed):
    rng = random.Random(seed)
    for _ in range(300):
        size, other, offset = (rng.randint(low, 9) for low in (0, 0, -9))
        pool = [(dims.symbol(size), size), (dims.symbol(other), other)]
        pool += [(dims.symbol(offset, dims.ANY), offset), *((n, n) for n in (-3, 1, 4))]
        for _ in range(6):
            symbolic, plain = rng.choice(OPERATIONS)
            (a, x), (b, y) = rng.choices(pool, k=2)
            result, value = symbolic(a, b), plain(x, y)
            assert evaluate(result) == value
            assert dims.bounds(result)[0] <= value <= dims.bounds(result)[1]
            pool.append((result, value))


def test_run_time_slices_are_pythons():
    for size, start, stop, step in itertools.product((0, 1, 4), range(-6, 7, 2), (-9, -1, 0, 3), (-3, -1, 2)):
        first, count = slice_bounds(
            dims.symbol(size), *(dims.symbol(n, dims.ANY) for n in (start, stop, step))
        )
        taken = [evaluate(first) + i * step for i in range(evaluate(count))]
        assert taken == list(range(size))[start:stop:step]


def test_a_size_survives_a_reshape_into_heads_and_back():
    batch, length = dims.symbol(2), dims.symbol(5)
    assert batch * length * 768 // (batch * 12 * 64) == length
    assert dims.smin(length, 2**63 - 1) == length


def test_only_sizes_not_known_to_be_equal_broadcast_at_run_time():
    a, b = dims.symbol(2), dims.symbol(1)
    both = dims.broadcast_dim([a, b])
    assert dims.broadcast_dim([a, 1, a]) == a
    assert both not in (a, b)
    assert dims.broadcast_dim([both, a]) == dims.broadcast_dim([b, a]) == both
    with pytest.raises(Malformed, match="2 and 3"):
        dims.broadcast_dim([2, 3])


def test_a_rule_cannot_branch_on_a_run_time_size():
    with pytest.raises(Refuse, match="run time"):
        bool(dims.symbol(2) > 1)
