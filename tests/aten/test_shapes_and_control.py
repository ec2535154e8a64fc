import pytest
import torch
from aten.programs import check, exported, randn
from lowering.support import compile_lowered
from torch._higher_order_ops import associative_scan, map, scan, while_loop
from torch.export import Dim

from harness.lowering import Unsupported, lower_torch

ROWS = [{0: Dim("rows")}]


def test_symbolic_sizes_in_rules_and_decompositions():
    def function(x):
        rows = x.shape[0]
        return (
            x.reshape(-1, 2).sum(0) / rows**0.5,
            torch.arange(rows * 2)[1::3],
            torch.cat([x, x]).roll(1, 0).view(2, -1),
            x.var(0),
            torch.nn.functional.glu(x).repeat(2, 1).tril(),
            torch.einsum("ij,kj->ik", x, x).softmax(-1),
            x.new_ones(rows // 2 + 1),
            rows + 1,
        )

    check(function, (randn(6, 4),), (randn(9, 4),), dynamic=[{0: Dim.AUTO}], compile=compile_lowered)


def test_a_slice_may_be_all_of_its_tensor_when_the_module_runs():
    def function(x, y):
        return x.narrow(1, 0, y.shape[0]).float() * y

    sets = [(torch.arange(2 * total).view(2, -1), randn(4)) for total in (6, 4)]
    check(function, *sets, dynamic=[{1: Dim.DYNAMIC}, {0: Dim.DYNAMIC}], compile=compile_lowered)


def test_a_size_derived_from_another():
    half = Dim("half")
    sets = [(randn(2 * n + 1), randn(n)) for n in (3, 5)]
    check(lambda x, y: x[1:].view(-1, 2) * y[:, None], *sets, dynamic=[{0: 2 * half + 1}, {0: half}])


def test_a_size_outside_the_exported_range_is_an_error():
    program = exported(
        lambda x: x + torch.arange(8.0)[: x.shape[0]], randn(4), dynamic=[{0: Dim("n", max=7)}]
    )
    function = compile_lowered(lower_torch(program))
    assert function(randn(7).numpy())[0].shape == (7,)
    with pytest.raises(Exception, match="outside the exported range"):
        function(randn(9).numpy())


def test_sizes_that_depend_on_values():
    def function(x):
        kept = x[x > 0]
        unique = torch.unique(x.round(), return_inverse=True, return_counts=True)
        return kept * 2, kept.shape[0], (x < 0).nonzero(), *unique, x.new_ones((x > 1).sum().item())

    check(function, (randn(3, 4),), (randn(3, 4, seed=1),), (-randn(3, 4).abs(),))


def test_views_that_start_at_a_place_given_by_values():
    x = randn(6, 3)
    check(torch.tensor_split, (x, torch.tensor([1, 4])), (x, torch.tensor([3, 3])), (x, torch.tensor([0, 6])))


def test_a_float_that_is_known_only_at_run_time():
    check(lambda x: x.clamp(max=x.mean().item() * 2), (randn(5),), (randn(5, seed=1),))


def test_cond_on_values_and_on_sizes():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,))
        return torch.cond(x.shape[0] > 4, lambda y: y + 1, lambda y: y - 1, (y,))

    check(function, (randn(3, 2).abs(),), (-randn(6, 2).abs(),), dynamic=ROWS)


def test_while_loop():
    def function(x, count):
        return while_loop(
            lambda i, y: i < count, lambda i, y: (i + 1, y * x + 1), (torch.tensor(0), x.clone())
        )

    check(function, *((randn(3), torch.tensor(count)) for count in (3, 0)))


def test_scans_and_map():
    def function(xs, weight):
        last, ys = scan(lambda h, x: ((h @ weight + x).tanh(), h * 2), xs.new_zeros(2), xs)
        products = associative_scan(torch.mul, xs, 0, combine_mode="generic")
        return last, ys, products, map(lambda x: x @ weight, xs)

    check(function, (randn(5, 2), randn(2, 2)))


def test_graphs_under_no_grad_and_autocast():
    def function(x):
        with torch.no_grad():
            y = x + 1
        with torch.autocast("cpu", torch.bfloat16):
            return y, y @ y

    check(function, (torch.arange(4.0).view(2, 2),))


def test_branches_and_loops_that_write_to_what_they_capture():
    def function(x, first, second):
        def inner(x, first, second):
            return torch.cond(x[0] > 1, lambda x, y: x * y.mul_(2), lambda x, y: x - y, (x, second)) + first

        def body(i, y):
            first[1:].add_(y[0])
            return i + 1, y * first

        y = torch.cond(x.sum() > 0, inner, lambda x, a, b: x + a.sub_(b), (x, first, second))
        return while_loop(lambda i, _: i < 2, body, (torch.tensor(0), y))[1], first + 0, second.add_(1)

    x = torch.tensor([0.5, 1, 2])
    with torch.no_grad():
        check(function, *((scale * x, randn(3), randn(3, seed=1)) for scale in (1, 4, -1)))


def test_a_loop_that_writes_to_its_state_is_refused():
    def function(x):
        with torch.no_grad():
            return while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y.mul_(2) + 1), (torch.tensor(0), x))

    with pytest.raises(Unsupported, match="writes to the values that it carries"):
        lower_torch(exported(function, randn(3)))
