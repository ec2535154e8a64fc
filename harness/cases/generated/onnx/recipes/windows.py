"""Convolution, pooling and resampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, USUAL, WEIGHTS, Domain


def image(d: Draw, domain: Domain = USUAL, least_rank: int = 3, most_rank: int = 5) -> Value:
    """Batch, channels and one to three axes of space."""
    if first := d.first_if(lambda x: least_rank <= x.rank <= most_rank and domain.holds(x.data)):
        return first
    space = d.pick("space", range(least_rank - 2, most_rank - 1))
    return d.x_of(
        [d.size(1, 2), d.dice.one_of((1, 2, 3, 4)), *d.sizes(space, 3, (9, 6, 4)[space - 1])], domain
    )


def window(d: Draw, space: Sequence[int]) -> dict[str, Any]:
    """The attributes of a window that fits."""
    paddings = ("NOTSET",) * 3 + ("SAME_UPPER", "SAME_LOWER", "VALID") * d.has("auto_pad")
    count, padding = len(space), d.pick("auto_pad", paddings)
    dilations = d.sizes(count, 1, 2) if d.has("dilations") and d.maybe("dilations") else None
    kernel = [
        d.size(1, max(1, min(3, (size - 1) // step + 1)))
        for size, step in zip(space, dilations or [1] * count, strict=True)
    ]
    padded = padding == "NOTSET" and d.pick("pads", (1, 1, 0))
    return {
        "kernel_shape": kernel,
        "dilations": dilations,
        "strides": d.sizes(count, 1, 3) if d.maybe("strides") else None,
        "pads": [d.size(0, size - 1) for size in kernel * 2] if padded else None,
        "auto_pad": None if padding == "NOTSET" else padding,
    }


def _positions(space: Sequence[int], window: dict[str, Any]) -> list[int]:
    """How many places a window with explicit pads takes on each axis."""
    padded = np.add(space, np.reshape(window["pads"] or [0] * 2 * len(space), (2, -1)).sum(0))
    reach = np.subtract(window["kernel_shape"], 1) * (window["dilations"] or 1)
    return [int(count) for count in (padded - reach - 1) // (window["strides"] or 1) + 1]


def filters(d: Draw, x: Value) -> tuple[list[int], dict[str, Any]]:
    """The shape of a convolution's weights, and its attributes."""
    channels, attributes = x.shape[1], window(d, x.shape[2:])
    groups = d.dice.one_of([n for n in range(2, channels + 1) if channels % n == 0] or [1])
    groups = groups if d.maybe("group") else 1
    shape = [groups * d.size(1, 3), channels // groups, *attributes["kernel_shape"]]
    if d.dice.chance(0.5):
        attributes["kernel_shape"] = None
    return shape, attributes | {"group": groups if groups > 1 else None}


@recipe("Conv")
def conv(d: Draw) -> list[Value]:
    x = image(d)
    shape, attributes = filters(d, x)
    return d.call(x, d.tensor(shape, WEIGHTS), d.optional("B", shape[:1]), **attributes)


@recipe("ConvTranspose")
def conv_transpose(d: Draw) -> list[Value]:
    x = image(d, most_rank=4)
    shape, attributes = filters(d, x)
    if attributes["strides"] and not attributes["auto_pad"] and d.maybe("output_padding"):
        attributes["output_padding"] = [d.size(0, step - 1) for step in attributes["strides"]]
    weights = d.tensor([x.shape[1], shape[0] // (attributes["group"] or 1), *shape[2:]], WEIGHTS)
    return d.call(x, weights, d.optional("B", shape[:1]), **attributes)


@recipe("DeformConv")
def deform_conv(d: Draw) -> list[Value]:
    x, groups = d.x_of([1, 2, *d.sizes(2, 3, 4)]), d.pick("offset_group", (1, 2))
    shape, attributes = filters(d, x)
    out = _positions(x.shape[2:], attributes | {"kernel_shape": shape[2:]})
    places = groups * math.prod(shape[2:])
    weights, offset = d.tensor(shape, WEIGHTS), d.tensor([1, 2 * places, *out], WEIGHTS)
    mask = d.optional("mask", [1, places, *out], Domain(0, 1))
    return d.call(x, weights, offset, d.optional("B", shape[:1]), mask, offset_group=groups, **attributes)


@recipe("AveragePool LpPool MaxPool")
def pool(d: Draw) -> list[Value]:
    x = image(d, ANY if d.op == "MaxPool" else USUAL)
    outputs = d.pick("outputs", range(1, len(d.schema.outputs) + 1))
    return d.call(x, outputs=outputs, p=d.pick("p", (None, 1, 3)), **window(d, x.shape[2:]))


@recipe("GlobalAveragePool GlobalMaxPool")
def global_pool(d: Draw) -> list[Value]:
    return d.call(image(d))


@recipe("MaxUnpool")
def max_unpool(d: Draw) -> list[Value]:
    x = image(d, most_rank=4)
    kernel = d.sizes(x.rank - 2, 1, 2)
    places = d.dice.uniform([x.data.size * math.prod(kernel)]).argsort()[: x.data.size].reshape(x.shape)
    return d.call(x, d.given(places), kernel_shape=kernel, strides=kernel)


@recipe("Col2Im")
def col2im(d: Draw) -> list[Value]:
    sizes = d.sizes(d.pick("space", (2, 2, 3)), 3, 5)
    w = window(d, sizes)
    block = w["kernel_shape"]
    x = d.x_of([d.size(1, 2), d.size(1, 2) * math.prod(block), math.prod(_positions(sizes, w))])
    return d.call(x, image_shape=sizes, block_shape=block, **w)


@recipe("Resize")
def resize(d: Draw) -> list[Value]:
    x, mode = d.x_of([1, d.size(1, 2), *d.sizes(2, 2, 5)]), d.choice("mode")
    axes = d.dice.one_of(([2, 3], [3, 2], [-1])) if d.has("axes") and d.maybe("axes") else None
    scales = [d.dice.one_of((0.5, 0.75, 1.0, 1.5, 2.0)) if axis % 4 > 1 else 1.0 for axis in axes or range(4)]
    named: dict[str, Any] = {"axes": axes, "mode": mode, "scales": scales, "keep_aspect_ratio_policy": None}
    if d.graph.opset >= 13 and d.maybe("sizes"):
        sizes = [d.size(1, 7) if axis % 4 > 1 else x.shape[axis] for axis in axes or range(4)]
        policy = d.choice("keep_aspect_ratio_policy") if axes else None
        named |= {"scales": None, "sizes": sizes, "keep_aspect_ratio_policy": policy}
    if d.choice("coordinate_transformation_mode") == "tf_crop_and_resize":
        spatial = [axis % 4 > 1 for axis in axes or range(4)]
        starts = [d.dice.one_of((0.125, 0.25)) * each for each in spatial]
        named["roi"] = d.given(
            starts + [d.dice.one_of((0.875, 1.375)) if s else 1 for s in spatial], "float32"
        )
    elif 11 <= d.graph.opset < 13:
        named["roi"] = d.given([], "float32")
    unused = {"nearest": ("antialias", "exclude_outside"), "linear": ("exclude_outside",)}.get(mode, ())
    return d.call(x, **{**named, **dict.fromkeys(unused)})


@recipe("GridSample")
def grid_sample(d: Draw) -> list[Value]:
    space = 2 if d.graph.opset < 20 or "cubic" in d.choice("mode") else d.pick("space", (2, 2, 3))
    x = d.x_of([d.size(1, 2), d.size(1, 2), *d.sizes(space, 2, 4)])
    grid_type = d.dtype if "float" in d.dtype else "float32"
    return d.call(x, d.tensor([x.shape[0], *d.sizes(space, 1, 3), space], Domain(-1.4, 1.4), grid_type))


@recipe("AffineGrid")
def affine_grid(d: Draw) -> list[Value]:
    space, batch = d.pick("space", (2, 3)), d.size(1, 2)
    return d.call(d.x_of([batch, space, space + 1]), size=[batch, 1, *d.sizes(space, 2, 4)])


def _boxes(d: Draw, count: int, reach: float) -> np.ndarray:
    corner = np.round(d.dice.uniform([count, 2]) * reach * 4) / 8
    return np.concatenate([corner, corner + 0.5 + np.round(d.dice.uniform([count, 2]) * reach * 4) / 8], 1)


@recipe("RoiAlign")
def roi_align(d: Draw) -> list[Value]:
    x, count = d.x_of([2, d.size(1, 2), 6, 6]), d.size(1, 2)
    sizes = {
        name: d.size(1, 3) for name in ("output_height", "output_width", "sampling_ratio") if d.maybe(name)
    }
    return d.call(x, d.given(_boxes(d, count, 4), d.dtype), batch_indices=d.sizes(count, 0, 1), **sizes)


@recipe("NonMaxSuppression")
def non_max_suppression(d: Draw) -> list[Value]:
    count = d.size(3, 7)
    boxes = d.graph.add(
        (_boxes(d, count, 2) + d.dice.uniform([count, 4]) / 4)[None].astype("float32"), "input"
    )
    return d.call(
        boxes,
        d.tensor([1, d.size(1, 2), count], Domain(0, 1)),
        max_output_boxes_per_class=[d.size(1, 5)],
        iou_threshold=[0.3] if d.maybe("iou_threshold") else None,
        score_threshold=[0.2] if d.maybe("score_threshold") else None,
    )
