"""Convolutions, pools and resamplings with drawn attributes, within what onnxruntime runs."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper, numpy_helper


@dataclass
class Drawn:
    op: str
    inputs: list  # arrays, or None for one that is left out
    attributes: dict
    constants: set = field(default_factory=set)  # positions of the inputs that are initializers
    outputs: int = 1

    def __str__(self):
        shown = [x if x is None else x.tolist() if x.ndim < 2 else x.shape for x in self.inputs]
        return f"{self.op} {shown} {self.attributes}"


def model_of(drawn, *, dynamic=False, opset=21):
    """One model with all these nodes side by side, and its inputs."""
    nodes, infos, initializers, arrays = [], [], [], []
    for n, item in enumerate(drawn):
        names = ["" if x is None else f"x{n}_{i}" for i, x in enumerate(item.inputs)]
        for i, (name, x) in enumerate(zip(names, item.inputs, strict=True)):
            if i in item.constants and name:
                initializers.append(numpy_helper.from_array(x, name))
            elif name:
                shape = [None] * x.ndim if dynamic else x.shape
                infos.append(
                    helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)
                )
                arrays.append(x)
        results = [f"y{n}_{i}" for i in range(item.outputs)]
        nodes.append(helper.make_node(item.op, names, results, **item.attributes))
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, "drawn", infos, outputs, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), arrays


def _some(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def _one(rng, *options):
    return options[rng.integers(len(options))]


def _normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def _window(rng, rank):
    """Attributes, and spatial sizes that they fit."""
    sizes, strides = _some(rng, 1, 4 if rank < 3 else 2, rank), _some(rng, 1, 3, rank)
    attributes = {"kernel_shape": sizes, "dilations": _some(rng, 1, 3, rank), "strides": strides}
    auto_pad = _one(rng, "NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad == "NOTSET":
        attributes["pads"] = [int(rng.integers(size)) for size in sizes * 2]
    else:
        attributes["auto_pad"] = auto_pad
    if auto_pad.startswith("SAME"):  # onnxruntime pads wrongly, or refuses, with dilations or gaps
        attributes.update(dilations=[1] * rank, strides=list(map(min, strides, sizes)))
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, attributes["dilations"], strict=True)]
    return attributes, [span + int(rng.integers(6)) for span in spans]


def conv(rng, op="Conv"):
    attributes, lengths = _window(rng, _one(rng, 1, 2, 2, 2, 3))
    group, (inputs, outputs) = _one(rng, 1, 1, 2, 3), _some(rng, 1, 3, 2)
    filters = (group * outputs, inputs) if op == "Conv" else (group * inputs, outputs)
    x = _normal(rng, _one(rng, 1, 2), group * inputs, *lengths)
    w = _normal(rng, *filters, *attributes["kernel_shape"])
    bias = _one(rng, None, _normal(rng, group * outputs))
    return Drawn(op, [x, w, bias], {**attributes, "group": group}, _one(rng, set(), {1, 2}))


def conv_transpose(rng):
    drawn = conv(rng, "ConvTranspose")
    attributes = drawn.attributes
    attributes["output_padding"] = [int(rng.integers(stride)) for stride in attributes["strides"]]
    if "pads" in attributes and rng.random() < 0.3:
        del attributes["pads"]
        axes = zip(drawn.inputs[0].shape[2:], attributes["strides"], attributes["kernel_shape"], strict=True)
        attributes["output_shape"] = [
            (n - 1) * stride + size - int(rng.integers(size)) for n, stride, size in axes
        ]
    return drawn


def pool(rng, op=None):
    op = op or _one(rng, "AveragePool", "AveragePool", "MaxPool", "MaxPool", "LpPool")
    attributes, lengths = _window(rng, _one(rng, 1, 2, 2, 3))
    name, values = {"AveragePool": ("count_include_pad", (0, 1)), "MaxPool": ("storage_order", (0, 1))}.get(
        op, ("p", (1, 2, 3))
    )
    attributes.update({name: _one(rng, *values), "ceil_mode": _one(rng, 0, 1)})
    x = _normal(rng, *_some(rng, 1, 2, 2), *lengths).round(1)  # so that there are ties
    return Drawn(op, [x], attributes, outputs=_one(rng, 1, 2) if op == "MaxPool" else 1)


def resize(rng, mode=None):
    mode = mode or _one(rng, "nearest", "linear", "cubic")
    rank = 2 if mode == "cubic" else _one(rng, 2, 2, 3) if mode == "linear" else _one(rng, 1, 2, 3)
    transformations = (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    )
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": _one(rng, *transformations, "tf_crop_and_resize"),
    }
    if mode == "nearest":
        attributes["nearest_mode"] = _one(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        attributes["antialias"] = _one(rng, 0, 1)
    if mode == "cubic" or attributes.get("antialias"):
        attributes.update(exclude_outside=_one(rng, 0, 1), cubic_coeff_a=_one(rng, -0.75, -0.5))
    x = _normal(rng, _one(rng, 1, 2), 2, *_some(rng, 4, 9, rank))
    lead = _one(rng, 0, 2)
    if not lead:
        attributes["axes"] = list(range(2, x.ndim))[:: _one(rng, 1, -1)]
    roi = scales = sizes = None
    if rng.random() < 0.5:
        scales = np.float32(
            [1] * lead + [_one(rng, 0.3, 0.5, 0.6, 0.75, 1.25, 1.5, 1.7, 2) for _ in range(rank)]
        )
    else:
        sizes = np.int64([*x.shape[:lead], *_some(rng, 1, 12, rank)])
        if not lead and sizes.min() > 1:
            attributes["keep_aspect_ratio_policy"] = _one(rng, "stretch", "not_larger", "not_smaller")
    if attributes["coordinate_transformation_mode"] == "tf_crop_and_resize":
        starts, ends = rng.uniform(-0.2, 0.4, rank), rng.uniform(0.6, 1.2, rank)
        roi = np.float32([*[0] * lead, *starts, *[1] * lead, *ends])
        attributes["extrapolation_value"] = 7.0
    return Drawn("Resize", [x, roi, scales, sizes], attributes, _one(rng, set(), {1, 2, 3}, {1, 2, 3}))


def old_resize(rng, op="Resize"):
    """For opset 10; Upsample is for opset 9."""
    factors = (1, 1.25, 1.7, 2, 3) + ((0.4, 0.5, 0.6) if op == "Resize" else ())
    scales = np.float32([1, 1, _one(rng, *factors), _one(rng, *factors)])
    x = _normal(rng, 1, 2, *_some(rng, 3, 9, 2))
    return Drawn(op, [x, scales], {"mode": _one(rng, "nearest", "linear")}, _one(rng, set(), {1}))


def grid_sample(rng):
    mode = _one(rng, "nearest", "linear", "cubic")
    rank = 2 if mode == "cubic" else _one(rng, 2, 3)
    points = rng.integers(-20, 21, (2, *_some(rng, 2, 4, rank), rank)).astype(np.float32) / 8
    padding = _one(rng, "zeros", "border", "reflection")
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": _one(rng, 0, 1)}
    return Drawn("GridSample", [_normal(rng, 2, 3, *_some(rng, 2, 5, rank)), points], attributes)


def _regions(rng, count):
    corners = rng.uniform(-3, 9, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, 9, (count, 2))]).astype(np.float32)


def roi_align(rng):
    attributes = {
        "coordinate_transformation_mode": _one(rng, "half_pixel", "output_half_pixel"),
        "mode": _one(rng, "avg", "max"),
        "output_height": _one(rng, 1, 3),
        "output_width": 2,
        "sampling_ratio": _one(rng, 0, 1, 2),
        "spatial_scale": _one(rng, 1.0, 0.5),
    }
    return Drawn(
        "RoiAlign", [_normal(rng, 2, 3, 8, 9), _regions(rng, 6), rng.integers(2, size=6)], attributes
    )


def max_roi_pool(rng):
    rois = np.hstack([rng.integers(2, size=(6, 1)), _regions(rng, 6).round()]).astype(np.float32)
    attributes = {"pooled_shape": _some(rng, 1, 3, 2), "spatial_scale": _one(rng, 1.0, 0.5)}
    return Drawn("MaxRoiPool", [_normal(rng, 2, 3, 8, 9), rois], attributes)


def non_max_suppression(rng):
    boxes, scores = _regions(rng, 40).reshape(2, 20, 4), _normal(rng, 2, 3, 20).round(1)
    limits = [
        np.int64([_one(rng, 3, 2**62)]),
        np.float32([_one(rng, 0, 0.2, 0.5)]),
        _one(rng, None, np.float32([0.3])),
    ]
    attributes = {"center_point_box": _one(rng, 0, 1)}
    return Drawn("NonMaxSuppression", [boxes, scores, *limits], attributes, _one(rng, set(), {2, 3, 4}))


def deform_conv(rng):
    group, offset_group = _some(rng, 1, 2, 2)
    strides, dilations, pads = _some(rng, 1, 2, 2), _some(rng, 1, 2, 2), _some(rng, 0, 1, 4)
    places = [(5 + pads[a] + pads[a + 2] - dilations[a] * (a + 1)) // strides[a] + 1 for a in range(2)]
    x, w = _normal(rng, 2, 4, 6, 6), _normal(rng, 6, 4 // group, 2, 3)
    offset, mask = (_normal(rng, 2, offset_group * 6 * n, *places) for n in (2, 1))
    attributes = {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "group": group,
        "offset_group": offset_group,
    }
    return Drawn("DeformConv", [x, w, offset, _normal(rng, 6), _one(rng, mask, None)], attributes)
