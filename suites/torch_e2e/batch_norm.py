"""Batch norm. In training mode the running statistics and the batch count are outputs too."""

import torch
from torch import nn

from harness.cases.torch import case


@case(torch.randn(6, 3), name="batch_norm_1d", init={"kind": nn.BatchNorm1d})
@case(torch.randn(2, 3, 4, 5), name="batch_norm_2d")
@case(torch.randn(2, 3, 2, 4, 5), name="batch_norm_3d", init={"kind": nn.BatchNorm3d})
@case(torch.randn(2, 3, 4, 5), name="batch_norm_no_affine", init={"affine": False})
@case(torch.randn(2, 3, 4, 5), name="batch_norm_training", training=True)
@case(torch.randn(2, 3, 4, 5), name="batch_norm_no_statistics", init={"track_running_stats": False})
class BatchNorm(nn.Module):
    def __init__(self, kind=nn.BatchNorm2d, **options):
        super().__init__()
        self.layer = kind(3, **options)
        for tensor in self.layer.state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 2)  # they start as zeros and ones, which could be dropped unnoticed

    def forward(self, x):
        return self.layer(x)
