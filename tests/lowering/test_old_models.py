"""Opsets before 7, experimental ops, and other things that only old or unusual exporters write."""

import numpy as np
import onnx
import pytest
from lowering.node_batches import Call, check_calls, jit_lowered
from lowering.support import assert_same, floats, ints, parse

from harness.lowering import InvalidModel, Unsupported, lower_onnx

IMAGE = floats(2, 3, 4, 3)


def test_opset_1():
    x, three, plane = IMAGE, floats(3), floats(3, 4)
    channels, spread = three[:, None, None], abs(three) + 1
    normalised = (x - channels) / np.sqrt(spread[:, None, None] + np.float32(1e-5)) * channels + channels
    calls = [
        Call("Add", [x, plane], {"broadcast": 1, "axis": 1}, expected=[x + plane[..., None]]),
        Call("Less", [x, three], {"broadcast": 1}, expected=[x < three]),
        Call("PRelu", [x, three], expected=[np.where(x < 0, x * channels, x)]),
        Call("Relu", [x], {"consumed_inputs": [0]}, expected=[np.maximum(x, 0)]),
        Call("Gemm", [plane.T, plane, floats(4)], {"broadcast": 1}, expected=[plane.T @ plane + floats(4)]),
        Call("BatchNormalization", [x, three, three, three, spread], {"is_test": 1}, expected=[normalised]),
        Call("Dropout", [x], {"is_test": 1}, expected=[x]),
        Call("Cast", [x], {"to": "INT32"}, expected=[x.astype(np.int32)]),
        Call("Concat", [x, x], expected=[np.concatenate([x, x], 1)]),
        Call("Pad", [three], {"paddings": [1, 2]}, expected=[np.pad(three, (1, 2))]),
        Call("Reshape", [x], {"shape": [0, -1]}, expected=[x.reshape(2, -1)]),
        Call("Tile", [plane, np.array(2), np.array(1)], expected=[np.tile(plane, (1, 2))]),
        Call("Upsample", [x], {"height_scale": 2.0, "width_scale": 1.0}, expected=[x.repeat(2, 2)]),
    ]
    check_calls(calls, opset=1, dynamic=True)


def test_training_before_opset_7_is_refused():
    with pytest.raises(Unsupported, match="is_test=0"):
        lower_onnx(parse("g (float[2] x) => (float[2] y) { y = Dropout <is_test = 0> (x) }", opset=6))


def test_experimental_ops():
    x, both = IMAGE, {"alpha": 1.5, "beta": -0.25}
    filled = {"input_as_shape": 1, "extra_shape": [2], "value": 3.0}
    calls = [
        *(Call(op, [x], both) for op in ("Affine", "ScaledTanh", "ParametricSoftplus")),
        Call("Scale", [x], {"scale": 3.0}),
        Call("ImageScaler", [x], {"scale": 0.25, "bias": [0.5, -1.0, 2.0]}),
        Call("Crop", [x], {"border": [1, 2, 0, 1]}),
        Call("Crop", [x], {"border": [0, 1, 0, 0], "scale": [3, 2]}),
        Call("DynamicSlice", [x, ints(1), ints(3), ints(2)]),
        Call("ThresholdedRelu", [x], {"alpha": 0.5}),
        Call("MeanVarianceNormalization", [x]),
        Call("MeanVarianceNormalization", [x], {"across_channels": 1}),
        Call("MeanVarianceNormalization", [x], {"normalize_variance": 0}),
        Call("ConstantFill", [ints(1, 4)], filled, expected=[np.full((1, 4, 2), 3, np.float32)]),
        Call(
            "GivenTensorFill", [], {"shape": [2, 1], "values": [1.0, 2.0]}, expected=[np.float32([[1], [2]])]
        ),
    ]
    check_calls(calls, opset=8)


def test_an_undefined_stash_type_is_float32():
    calls = [
        Call(op, [IMAGE, floats(3)], {"stash_type": 0}) for op in ("LayerNormalization", "RMSNormalization")
    ]
    check_calls(calls, opset=23)


def test_a_sparse_initializer_with_external_values(tmp_path):
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    (tmp_path / "w.bin").write_bytes(values.raw_data)
    onnx.external_data_helper.set_external_data(values, "w.bin")
    values.ClearField("raw_data")
    model = parse("g (float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    indices = onnx.numpy_helper.from_array(ints([0, 1], [1, 0]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    function = jit_lowered(lower_onnx(model, base_dir=tmp_path))
    assert_same(function(floats(2, 2)), [floats(2, 2) + np.float32([[0, 5], [7, 0]])])
    model.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(InvalidModel, match="indices do not fit"):
        lower_onnx(model, base_dir=tmp_path)
