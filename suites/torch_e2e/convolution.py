"""Convolutions. Heights and widths differ throughout, so that swapped axes show."""

import torch
from torch import nn

from harness.cases.torch import case

IMAGE = torch.randn(2, 4, 11, 14)
ALL_OPTIONS = {"padding": (2, 1), "stride": (2, 3), "dilation": (1, 2), "groups": 2}


@case(IMAGE, name="conv2d")
@case(IMAGE, name="conv2d_no_bias", init={"bias": False})
@case(IMAGE, name="conv2d_padding", init={"padding": (1, 2)})
@case(IMAGE, name="conv2d_padding_same", init={"padding": "same"})
@case(IMAGE, name="conv2d_padding_reflect", init={"padding": 1, "padding_mode": "reflect"})
@case(IMAGE, name="conv2d_stride", init={"stride": (2, 3)})
@case(IMAGE, name="conv2d_dilation", init={"dilation": (2, 3)})
@case(IMAGE, name="conv2d_groups", init={"groups": 2})
@case(IMAGE, name="conv2d_depthwise", init={"groups": 4, "padding": 1})
@case(IMAGE, name="conv2d_padding_stride_dilation_groups", init=ALL_OPTIONS)
@case(IMAGE, name="conv_transpose2d", init={"kind": nn.ConvTranspose2d, "output_padding": 1, **ALL_OPTIONS})
@case(torch.randn(2, 4, 13), name="conv1d", init={"kind": nn.Conv1d, "kernel": 3, "stride": 2, "padding": 1})
@case(torch.randn(1, 4, 5, 6, 7), name="conv3d", init={"kind": nn.Conv3d, "kernel": (2, 3, 2), "padding": 1})
class Convolution(nn.Module):
    def __init__(self, kind=nn.Conv2d, kernel=(3, 2), **options):
        super().__init__()
        self.layer = kind(4, 8, kernel, **options)

    def forward(self, x):
        return self.layer(x)
