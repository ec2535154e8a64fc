"""Custom ops of the kinds that users have, with rules that use nothing but the published names."""

import re
from pathlib import Path

import pytest
import torch
from aten.programs import check, exported, randn
from lowering.support import compile_lowered
from torch.export import Dim
from torch.nn import functional

from harness.lowering import lower_torch
from harness.lowering import primitives as p
from harness.lowering.aten import registry, rule


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "RULES", registry.RULES.copy())


def custom(schema, fake=None):
    """Makes a function an op that export cannot see into."""

    def define(function):
        op = torch.library.custom_op(
            f"published::{function.__name__}", function, mutates_args=(), schema=schema
        )
        op.register_fake(fake or function)
        return op

    return define


def of_open_length(x, *_):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


@custom("(Tensor x, Tensor w, Tensor b) -> Tensor[]")
def vision(x, w, b):
    y = functional.conv2d(functional.pad(x, (1, 1, 2, 0)), w, b, stride=(1, 2), dilation=(2, 1), groups=2)
    return [
        functional.conv_transpose2d(y, w, stride=2, padding=1, groups=2),
        functional.conv_transpose2d(y, w, stride=2, output_padding=1),
        functional.max_pool2d(y, 3, 2, 1),
        functional.avg_pool2d(y, 2, 1, 1, count_include_pad=False),
        functional.lp_pool2d(y, 2, 2, 2),
    ]


def test_convolution_and_pooling():
    @rule(vision)
    def lower(x, w, b):
        y = p.convolve(x, w, b, strides=[1, 2], padding=[(2, 0), 1], dilations=[2, 1], groups=2)
        windows = p.patches(y, [2, 2], strides=2)
        return [
            p.convolve_transposed(y, w, strides=2, padding=1, groups=2),
            p.convolve_transposed(y, w, strides=2, lengths=[2 * size + 1 for size in y.shape[2:]]),
            p.max_pool(y, [3, 3], strides=2, padding=1),
            p.average_pool(y, [2, 2], padding=1),
            p.sqrt(p.reduce_sum(windows * windows, [-2, -1])),
        ]

    weights = randn(4, 2, 2, 2), randn(4)
    sets = [(randn(1, 4, height, 6), *weights) for height in (5, 8)]
    check(vision, *sets, dynamic=[{2: Dim.AUTO}, None, None])


@custom("(Tensor x, Tensor bins) -> Tensor[]")
def routing(x, bins):
    order = x.argsort(dim=-1, descending=True, stable=True)
    bucket = torch.searchsorted(bins, x[0], right=True)
    return [
        torch.zeros_like(x).scatter(1, order[:, :2], x.gather(1, order[:, :2])),
        x.new_zeros(4).index_add(0, bucket, x[1]),
        torch.stack([x.cumsum(1), x.cummax(1).values]),
        x.argmax(0),
        (x * 4).round().view(torch.int32),
        x.log().isnan(),
    ]


def test_sorting_and_scattering():
    @rule(routing)
    def lower(x, bins):
        best = p.argsort(x, descending=True)[:, :2]
        bucket = p.search_sorted(bins, x[0], right=True)
        return [
            p.scatter_along(p.full(x.shape, 0, x.dtype), best, p.take_along(x, best, 1), 1),
            p.scatter(p.full([4], 0, x.dtype), [bucket], x[1], lambda old, new: old + new),
            p.stack([p.cumulate(x, 1), p.cumulate(x, 1, p.maximum)]),
            p.argmax(x, 0),
            p.bitcast(p.round_even(x * 4), p.dtype_named("int32")),
            p.is_nan(p.log(x)),
        ]

    check(routing, (randn(3, 7), torch.tensor([-1.0, 0, 0.5])))


@custom("(Tensor x, Tensor n) -> Tensor[]", lambda x, n: [torch.empty_like(x) for _ in range(4)])
def recurrences(x, n):
    smoothed, shrunk = x.clone(), x.clone()
    for i in range(1, len(x)):
        smoothed[i] = (smoothed[i - 1] + x[i]) / 2
    while shrunk.abs().max() > 0.1:
        shrunk /= 2
    return [smoothed, shrunk, x.sin() if n > 2 else -x, torch.log2(x.abs() + 1).ceil()]


def test_loops_and_branches():
    @rule(recurrences)
    def lower(x, n):
        def smooth(i, y):
            return [p.insert(y, ((y[i] + x[i + 1]) / 2)[None], [i + 1])]

        return [
            *p.repeat(x.shape[0] - 1, [x], smooth),
            *p.loop([x], lambda y: p.reduce_max(abs(y)) > 0.1, lambda y: [y / 2]),
            *p.cond(n > 2, lambda: [p.sin(x)], lambda: [-x]),
            p.iterate(x.shape, [0, abs(x) + 1], lambda _, y: y > 1, lambda k, y: [k + 1, y / 2])[0],
        ]

    sets = (randn(5) * 9, torch.tensor(3)), (randn(8), torch.tensor(1))
    check(recurrences, *sets, dynamic=[{0: Dim.AUTO}, None], compile=compile_lowered)


@custom("(Tensor x, Tensor mask, Tensor count) -> Tensor", of_open_length)
def top_kept(x, mask, count):
    best = x[mask].sort(descending=True).values[: count.item()]
    return torch.cat([best, x.new_zeros(max(count.item() - len(best), 1))])


def test_sizes_that_depend_on_values():
    @rule(top_kept)
    def lower(x, mask, count):
        p.require(p.size_equal(x.shape[0], mask.shape[0]), "the mask has another length")
        p.require(count >= 0, "the count is negative")
        kept = p.take(x, p.true_positions(mask))
        size = p.size_min(count.item(), kept.shape[0])
        best = p.take(kept, p.argsort(kept, descending=True)[:size])
        return p.concat([best, p.full([p.size_max(count.item() - size, 1)], 0, x.dtype)])

    x, mask = randn(6), randn(6, seed=1) > 0
    program = exported(top_kept, x, mask, torch.tensor(2), dynamic=[{0: Dim.AUTO}, {0: Dim.AUTO}, None])
    function = compile_lowered(lower_torch(program))
    for count in map(torch.tensor, (2, 9)):
        assert (
            function(x.numpy(), mask.numpy(), count.numpy())[0].tolist() == top_kept(x, mask, count).tolist()
        )
    with pytest.raises(Exception, match="the count is negative"):
        function(x.numpy(), mask.numpy(), torch.tensor(-1).numpy())
    with pytest.raises(Exception, match="the mask has another length"):
        function(x.numpy(), mask[:5].numpy(), torch.tensor(1).numpy())


def test_the_manual_lists_exactly_the_published_names():
    manual = (Path(__file__).parents[2] / "docs" / "custom-ops.md").read_text()
    table = manual.partition("| Kind | Names |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(p.__all__)
    assert all(hasattr(p, name) for name in p.__all__)
