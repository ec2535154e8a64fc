"""`cond`, `while_loop` and `scan`. The two data sets of a case take different paths."""

import torch
from torch._higher_order_ops import scan, while_loop

from harness.cases.torch import case


@case(torch.randn(3, 4), torch.tensor(True))
def cond_on_flag(x, flag):
    return torch.cond(flag, lambda x: x.sin() + 1, lambda x: x * x, (x,))


@case(torch.randn(3, 4))
def cond_both_branches(x):
    def choose(value):
        return torch.cond(value.sum() > 0, lambda v: (v.exp(), v.sum(0)), lambda v: (-v, v.amax(0)), (value,))

    return choose(x), choose(-x)


@case(torch.randn(4), torch.tensor(5))
def while_loop_counted(x, count):
    return while_loop(lambda i, _: i < count, lambda i, v: (i + 1, v.cos() + v / 2), (torch.tensor(0), x))


@case(torch.randn(3), torch.randn(6, 3), torch.randn(3, 3))
def scan_recurrence(start, steps, weight):
    def cell(state, x):
        state = torch.tanh(state @ weight + x)
        return state, state * 2

    return scan(cell, start, steps)


@case(torch.randn(2, 3), torch.tensor(True), name="cond_writes_in_branch_taken")
@case(torch.randn(2, 3), torch.tensor(False), name="cond_writes_in_other_branch")
class Statistics(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.randn(4, 3))

    def forward(self, x, record):
        def update(x):
            self.history[1:3].add_(x)
            return x * self.history[1]

        with torch.no_grad():
            return torch.cond(record, update, lambda x: x - 1, (x,)) + self.history.sum(0)


@case(torch.randn(3), torch.randn(3), torch.tensor(3))
def while_loop_writes_to_input(x, total, count):
    with torch.no_grad():
        return while_loop(
            lambda i, _: i < count, lambda i, v: (i + 1, v * total.add_(v).cos()), (count * 0, x)
        )
