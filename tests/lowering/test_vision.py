"""Convolutions, pools and resamplings: seeded draws against onnxruntime, and what the draws cannot reach."""

import numpy as np
import pytest
from lowering import drawn_nodes
from lowering.drawn_nodes import Drawn, model_of
from lowering.support import assert_same, compile_lowered, floats, ints, onnxruntime_outputs, parse

from harness.core.compare import compare
from harness.lowering import InvalidModel, Profile, lower_onnx


def run(drawn, **options):
    model, inputs = model_of(drawn, **options)
    return compile_lowered(lower_onnx(model))(*inputs)


def check_nodes(drawn, dynamic=False, opset=21):
    actual = run(drawn, dynamic=dynamic, opset=opset)
    # Always static: onnxruntime's shape inference takes an input of unknown length to be empty.
    expected = onnxruntime_outputs(*model_of(drawn, opset=opset))
    owners = [item for item in drawn for _ in range(item.outputs)]
    for item, ours, theirs in zip(owners, actual, expected, strict=True):
        comparison = compare([ours], [theirs], None)
        assert comparison.ok, f"{item}: {comparison.message}"


@pytest.mark.parametrize(
    ("family", "seed", "count", "dynamic"),
    [
        ("conv", 5, 3, False),
        ("conv", 3, 2, True),
        ("conv_transpose", 4, 2, False),
        ("conv_transpose", 2, 1, True),
        ("pool", 8, 5, False),
        ("pool", 4, 2, True),
        ("resize", 6, 4, False),
        ("resize", 3, 2, True),
        ("grid_sample", 2, 1, True),
        ("roi_align", 1, 1, True),
        ("max_roi_pool", 1, 1, False),
        ("deform_conv", 1, 1, False),
        ("non_max_suppression", 1, 1, True),
    ],
)
def test_drawn_attributes(family, seed, count, dynamic):
    rng = np.random.default_rng([seed, dynamic])
    check_nodes([getattr(drawn_nodes, family)(rng) for _ in range(count)], dynamic)


def test_old_opsets_keep_their_meaning():
    x, rois = floats(1, 1, 5, 7), np.float32([[1, 1, 4, 3]])
    shrinks = Drawn("Resize", [x, np.float32([1, 1, 0.6, 1.7])], {}, {1})
    unshifted = Drawn("RoiAlign", [x, rois, ints(0)], {"output_height": 2})
    check_nodes([shrinks, unshifted], opset=10)
    check_nodes([Drawn("Upsample", [x], {"mode": "linear", "scales": [1.0, 1.0, 2.0, 1.5]})], opset=7)


@pytest.mark.parametrize(
    ("width", "filters", "attributes", "op"),
    [
        (6, (4, 32, 3, 3), {}, "linalg.conv_2d_nchw_fchw"),
        (34, (32, 32, 3, 3), {}, "linalg.conv_2d_nchw_fchw"),
        (34, (32, 32, 3, 3), {"strides": [2, 2]}, "linalg.conv_2d_nhwc_hwcf"),
        (34, (32, 1, 3, 3), {"group": 32}, "linalg.depthwise_conv_2d_nhwc_hwc"),
        (29, (32, 32, 3, 3), {}, "matmul"),
        (32, (32, 32, 1, 1), {}, "matmul"),
    ],
)
def test_convolutions_become_named_ops(width, filters, attributes, op):
    model, _ = model_of([Drawn("Conv", [floats(1, 32, width, width), floats(*filters)], attributes)])
    assert op in lower_onnx(model).text()


def test_more_axes_than_linalg_names():
    x, w = floats(1, 2, 3, 2, 3, 4), floats(3, 2, 2, 2, 2, 2)
    check_nodes([Drawn("Conv", [x, w], {"pads": [1, 0, 0, 1, 0, 0, 1, 0]})])


def test_single_window():
    pool = Drawn("MaxPool", [floats(1, 2, 4, 5)], {"kernel_shape": [3, 2], "strides": [3, 1]})
    conv = Drawn("Conv", [floats(1, 2, 4, 5), floats(3, 2, 3, 3)], {"strides": [2, 1]})
    check_nodes([pool, conv])
    with pytest.raises(RuntimeError, match="cannot compile"):
        compile_lowered(lower_onnx(model_of([conv])[0], profile=Profile.named("default", ["single-window"])))


def test_same_padding_counts_the_dilation():
    x, w = np.float32([[[1, 2, 3, 4, 5]]]), np.float32([[[1, 10]]])
    [y] = run([Drawn("Conv", [x, w], {"auto_pad": "SAME_LOWER", "dilations": [3]})])
    assert_same([y], [np.float32([[[20, 30, 41, 52, 3]]])])


def test_infinities_stay_where_they_have_weight():
    x = np.float32([[-np.inf, -np.inf, 1, 3]])
    stretched = Drawn("Resize", [x, None, None, ints(1, 7)], {"mode": "linear"}, {3})
    stretched.attributes["coordinate_transformation_mode"] = "align_corners"
    pooled = Drawn("MaxPool", [x[None]], {"kernel_shape": [2], "pads": [1, 0]}, outputs=2)
    expected = [np.float32([[*[-np.inf] * 4, 1, 2, 3]]), x[None], ints(0, 0, 2, 3)[None, None]]
    assert_same(run([stretched, pooled]), expected)


def test_constant_scales_keep_sizes_on_the_host():
    model, _ = model_of(
        [Drawn("Resize", [floats(1, 2, 3, 4), None, np.float32([1, 1, 2, 1.5])], {}, {2})], dynamic=True
    )
    assert lower_onnx(model).text().count("linalg.generic") == 1


@pytest.mark.parametrize(
    ("op", "others", "attributes", "message"),
    [
        ("Conv", [floats(2, 3, 3, 3)], {}, "sizes 3 and 4 should be equal"),
        ("Conv", [floats(3, 2, 3, 3)], {"group": 2}, "cannot be split into 2 groups"),
        ("Conv", [floats(2, 4, 9, 9)], {}, "does not fit an axis of size 5"),
        ("MaxPool", [], {"kernel_shape": [2]}, "2 spatial axes"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "strides": [0, 1]}, "must be positive"),
        ("AveragePool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME"}, "unknown auto_pad"),
        ("Resize", [], {}, "either scales or sizes"),
        ("Resize", [None, np.float32([1, 1, 0, 2])], {}, "not all positive"),
        ("Resize", [None, np.float32([1, 1, 2, 2])], {"mode": "area"}, "unknown mode"),
    ],
)
def test_bad_attributes_are_named(op, others, attributes, message):
    model, _ = model_of([Drawn(op, [floats(1, 4, 5, 5), *others], attributes, {1, 2})])
    with pytest.raises(InvalidModel, match=message):
        lower_onnx(model)


def test_a_dilated_pool_with_same_lower_is_padded_at_the_start():
    node = 'MaxPool <auto_pad = "SAME_LOWER", dilations = [2], kernel_shape = [2], strides = [2]> (x)'
    model = parse(f"g (float[1,1,2] x) => (float[1,1,1] y) {{ y = {node} }}")
    assert_same(compile_lowered(lower_onnx(model))(np.float32([[[5, 3]]])), [np.float32([[[3]]])])


def test_a_float64_resize_that_keeps_the_aspect_ratio_has_a_float64_scale():
    node = 'Resize <mode = "linear", keep_aspect_ratio_policy = "not_larger"> (x, , , sizes)'
    model = parse(f"g (double[1,3] x) => (double[2,7] y) <int64[2] sizes = {{4, 7}}> {{ y = {node} }}")
    [y] = compile_lowered(lower_onnx(model))(np.array([[0.0, 7.0, 14.0]]))
    np.testing.assert_allclose(y, [[0, 1, 4, 7, 10, 13, 14]] * 2, rtol=1e-13)
