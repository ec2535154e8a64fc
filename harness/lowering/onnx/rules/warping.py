"""Sampling at points that a tensor gives."""

from __future__ import annotations

from harness.lowering.core import warping
from harness.lowering.core.dims import is_static, nonnegative
from harness.lowering.core.layout import with_shape
from harness.lowering.core.resampling import LINEAR, cubic
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import Node, rule
from harness.lowering.onnx.window import Ints, read_window

_FILTERS = {"nearest": None, "linear": LINEAR, "cubic": cubic(-0.75)}


@rule("GridSample")
@rule("GridSample", domain="com.microsoft")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    name = mode.removeprefix("bi")  # as opset 16 spells them
    if name not in _FILTERS or padding_mode not in ("zeros", "border", "reflection"):
        raise Malformed(f"unknown mode {mode!r} or padding_mode {padding_mode!r}")
    sampler = warping.Sampler(_FILTERS[name], padding_mode, bool(align_corners), rounds_first=True)
    return warping.grid_sample(x, grid, sampler)


@rule("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0, node: Node) -> Tensor:
    ranks = [size.size - 2, theta.shape[-2], theta.shape[-1] - 1]
    rank = next((int(n) for n in ranks if is_static(n)), 0) or node.declared_rank() - 2
    lengths = with_shape(size, [rank + 2]).dims()[2:]
    return warping.affine_grid(theta, list(map(nonnegative, lengths)), align_corners=bool(align_corners))


@rule("DeformConv")
def deform_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = read_window(x.shape[2:], kernel_shape or w.shape[2:], strides, dilations, pads)
    return warping.deformable_convolve(
        x, w, offset, bias, mask, window, groups=group, offset_groups=offset_group
    )
