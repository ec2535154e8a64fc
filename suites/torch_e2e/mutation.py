"""In-place ops. The new values of mutated inputs and buffers are compared, after the results."""

import torch
from torch import nn

from harness.cases.torch import case


@case(torch.randn(3, 4), torch.randn(3, 4), name="add_")
@case(torch.randn(3, 4), torch.randn(4), name="add_broadcast")
def add_in_place(x, y):
    return x.add_(y, alpha=2) * 3


@case(torch.randn(3, 4))
def add_on_temporary(x):
    return x.exp().add_(1)


@case(torch.randn(4, 6), torch.randn(4))
def add_through_view(x, y):
    x[:, 2].add_(y)
    x.t()[4:].mul_(-1)
    return x.sum(0)


@case(torch.randn(3), torch.randn(3), torch.randn(3))
def mutated_in_reverse_order(a, b, c):
    c.sub_(b)
    a.mul_(c)
    return b + 1


@case(torch.randn(2, 3))
def mutates_and_returns_nothing(x):
    x.clamp_(min=0.1)


@case(torch.randn(2, 4), torch.tensor([3, 1]))
class KeyValueCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.randn(6, 4))
        self.register_buffer("scale", torch.rand(4))
        self.register_buffer("calls", torch.tensor(3), persistent=False)

    def forward(self, new, positions):
        self.calls += 1
        self.keys[positions] = new * self.scale
        new.zero_()
        return self.keys.mean(0)


@case(torch.randn(3, 4), torch.randn(4, 3, dtype=torch.float64))
def ranges_into_out_of_another_shape(x, y):
    """With the right number of elements, `out` keeps its shape."""
    return torch.arange(1, 13, out=x), torch.linspace(0.1, 1, 12, out=y.T)


@case(torch.randn(12), torch.randn(2, 3))
def out_is_resized_inside_its_base(x, y):
    return torch.add(y, 1, out=x[2:]), x * 2


@case(torch.randn(3, 4) * 3)
def sums_in_the_type_of_out(x):
    running, total = torch.empty(3, 4, dtype=torch.int64), torch.empty(4, dtype=torch.int64)
    return torch.cumsum(x, 0, out=running), torch.sum(x, 0, out=total)
