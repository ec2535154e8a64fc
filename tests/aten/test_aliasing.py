import pytest
import torch
from aten.programs import check, randn

VIEWS = {
    "select": lambda x: x[1],
    "strided_slice": lambda x: x[:, 1::2],
    "chain": lambda x: x.t()[1:].unsqueeze(0)[..., 0],
    "reshape": lambda x: x.reshape(2, 6)[1],
    "permute": lambda x: x.view(2, 3, 2).permute(2, 0, 1)[0],
    "diagonal": lambda x: x.diagonal(1),
    "chunk": lambda x: x.chunk(2, 1)[1],
    "unbind": lambda x: x.unbind(0)[2],
    "unfold": lambda x: x.unfold(1, 2, 2)[:, 1],
    "as_strided_outside_its_view": lambda x: x[1].as_strided((2, 2), (5, 1), 1),
    "complex": lambda x: torch.view_as_complex(x.view(3, 2, 2)).conj(),
    "bits": lambda x: x.view(torch.int32),
    "reshape_that_copies": lambda x: x.t().reshape(-1),
    "cast_that_does_not_copy": lambda x: x.to(torch.float32).contiguous(),
}


@pytest.mark.parametrize("name", VIEWS)
def test_writes_reach_every_alias(name):
    def function(x):
        y = x * 2
        view, other, before = VIEWS[name](y), y[1:], y.clone()
        view.add_(3)
        y[0].neg_()
        return y, view, other, before

    check(function, (randn(3, 4),))


def test_as_strided_follows_the_strides_of_the_input():
    check(lambda x: (x + 1).as_strided((2, 3), (1, 2)), (randn(3, 4).t(),))


def test_in_place_ops_keep_the_type_of_their_target():
    def function(x, y):
        out = torch.empty(3)
        torch.mul(y, 2, out=out)
        return x.mul_(y), y.clone().lt_(0), out, x.clone().unsqueeze_(0).t_()

    check(function, (randn(3).half(), randn(3, seed=1)))


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("unchanged", torch.ones(2))
        self.register_buffer("total", randn(2))

    def forward(self, a, b, c):
        self.total += a
        c.zero_()
        a[0] = b[1]
        return {"sum": self.total + self.unchanged, "nothing": None, "number": 3}


@pytest.mark.parametrize(
    "rewrite", [lambda p: p, lambda p: p.run_decompositions({})], ids=["plain", "functional"]
)
def test_mutated_inputs_come_before_mutated_buffers(rewrite):
    check(Counter(), tuple(randn(2, seed=seed) for seed in range(3)), rewrite=rewrite)


def test_what_a_schema_says_is_written_is_an_output_out_of_training_too():
    def normalised(x, mean, variance):
        return torch.ops.aten._native_batch_norm_legit(x, None, None, mean, variance, False, 0.1, 1e-5)[0]

    def leaky(x, noise):
        return torch.ops.aten.rrelu_with_noise(x, noise, training=False)

    check(normalised, (randn(3, 2), randn(2), randn(2).exp()))
    check(leaky, (randn(5), randn(5)))


def test_item_sees_an_earlier_write():
    def function(x):
        y = x.clone()
        first = y.item()
        y.add_(2)
        return torch.full((), first), torch.full((), y.item())

    check(function, (torch.tensor(3),), (torch.tensor(7),))


def test_foreach_ops():
    def function(a, b):
        torch._foreach_addcmul_([a, b], torch._foreach_neg([a, b]), [a, b], 0.5)
        return torch._foreach_add([a, b], [1.0, 2.0])

    check(function, (randn(2), randn(3)))
