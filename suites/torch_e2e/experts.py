"""Grouped matrix products, as mixture-of-experts layers use them. PyTorch exports them only in bfloat16."""

import torch
from torch import nn
from torch.nn import functional

from harness.cases.torch import case


def whole(*shape):
    """Small whole numbers, whose sums are exact in bfloat16."""
    return torch.randint(-3, 4, shape).bfloat16()


def ends(total):
    """Four groups of multiples of 8, of which one at least is empty."""
    cuts = torch.randint(total // 8 + 1, (2,)).sort().values * 8
    return torch.tensor([cuts[0], cuts[0], cuts[1], total], dtype=torch.int32)


@case(inputs=lambda: (whole(24, 8), whole(4, 8, 16), ends(24)), name="grouped_rows")
@case(inputs=lambda: (whole(4, 16, 8), whole(8, 24), ends(24)), name="grouped_columns")
@case(inputs=lambda: (whole(8, 24), whole(24, 16), ends(24)), name="grouped_inner")
@case(inputs=lambda: (whole(3, 8, 8), whole(3, 8, 16)), name="grouped_batches")
def grouped(a, b, offsets=None):
    return functional.grouped_mm(a, b, offs=offsets)


@case(inputs=lambda: (whole(5, 8), torch.randn(5, 4)))
class RoutedExperts(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.Parameter(whole(4, 16, 8))

    def forward(self, tokens, scores):
        shares, chosen = scores.softmax(-1).topk(2)
        experts, order = chosen.flatten().sort(stable=True)
        offsets = torch.histc(experts.float(), 4, 0, 3).cumsum(0, dtype=torch.int32)
        rows = functional.grouped_mm(tokens[order // 2], self.experts.mT, offs=offsets)
        return (rows[order.argsort()].view(5, 2, 16) * shares[..., None]).sum(1)
