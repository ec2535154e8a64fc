"""Convolutions, pools and resamplings with their gradients, at the corners of their arguments."""

import pytest
import torch
from aten.programs import check, randn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as nn

IMAGE = randn(2, 4, 5, 7)
DYNAMIC = torch.export.Dim.DYNAMIC


def check_with_gradients(function, *inputs):
    def both(cotangent, *tensors):
        leaves = [x.detach().requires_grad_() for x in tensors]
        result = function(*leaves)
        return result, *torch.autograd.grad(result, leaves, cotangent)

    arguments = (randn(*function(*inputs).shape, seed=1), *inputs)
    check(make_fx(both)(*arguments), arguments)


def test_strided_convolution_leaves_the_last_columns_unused():
    def function(x, w, bias):
        return nn.conv2d(x, w, bias, stride=(2, 3), padding=(1, 0), dilation=(2, 1), groups=2)

    check_with_gradients(function, IMAGE, randn(6, 2, 2, 3), randn(6))


def test_output_padding_may_exceed_the_stride():
    def function(x, w):
        return nn.conv_transpose2d(
            x, w, stride=(1, 2), padding=(3, 0), output_padding=(2, 1), dilation=(3, 1)
        )

    check_with_gradients(function, IMAGE, randn(4, 3, 2, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (
            nn.avg_pool2d(x, 3, 2, (1, 0), ceil_mode=True) + nn.avg_pool2d(x, 3, 2, (1, 0), True, False)
        ),
        lambda x: nn.max_pool2d(x.round() + x - x.detach(), (2, 3), (2, 1), 1, (1, 2), ceil_mode=True),
        lambda x: nn.adaptive_avg_pool2d(x, (8, 3)) * nn.adaptive_max_pool2d(x, (8, 3)),
        lambda x: nn.fold(nn.unfold(x, (2, 3), (2, 1), 1, (1, 2)), (5, 7), (2, 3), (2, 1), 1, (1, 2)),
        lambda x: nn.interpolate(x, scale_factor=(1.7, 0.6)),
        lambda x: nn.interpolate(x, scale_factor=(1.7, 0.6), mode="bicubic"),
        lambda x: nn.interpolate(x, (2, 9), mode="bilinear", antialias=True),
    ],
    ids=["average", "max", "adaptive", "columns", "nearest", "cubic", "antialiased"],
)
def test_gradients(function):
    check_with_gradients(function, IMAGE)


@pytest.mark.parametrize(("mode", "padding"), [("bilinear", "reflection"), ("bicubic", "zeros")])
def test_grid_sample_off_the_image(mode, padding):
    check_with_gradients(
        lambda x, at: nn.grid_sample(x, at, mode, padding, False), IMAGE, 2 * randn(2, 3, 2, 2)
    )


def test_one_module_serves_every_size():
    def function(x, w):
        y = nn.max_pool2d(nn.conv2d(x, w, padding=1), 2)
        return nn.interpolate(y, scale_factor=2.0, mode="bilinear"), nn.adaptive_avg_pool2d(y, 2)

    w = randn(3, 4, 3, 3)
    sizes = {0: DYNAMIC, 2: DYNAMIC, 3: DYNAMIC}
    check(function, (randn(2, 4, 9, 11), w), (randn(3, 4, 12, 7), w), dynamic=(sizes, None))
