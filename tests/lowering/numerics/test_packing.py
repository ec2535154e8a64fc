"""Pack, Unpack and every GGUF format, against the onnx package's reference."""

import functools

import numpy as np
import onnx
import pytest
from lowering.numerics.accuracy import evaluate
from lowering.support import run_core
from onnx.reference import ReferenceEvaluator

from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx.rules import gguf, packing

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def reference(op, *inputs, **attributes):
    names = [f"x{i}" for i in range(len(inputs))]
    node = onnx.helper.make_node(op, names, ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, dict(zip(names, inputs, strict=True)))[0]


@pytest.mark.parametrize("name", gguf._FORMATS)
def test_gguf_format(name):
    elements, size, _ = gguf._FORMATS[name]
    shape = [1024 // elements, elements]
    payload = np.random.default_rng(0).integers(0, 256, shape[0] * size, np.uint8)
    actual = evaluate(functools.partial(gguf.dequantize_packed, format=name, shape=shape), payload)
    np.testing.assert_array_equal(actual, reference("DequantizePacked", payload, format=name, shape=shape))


@pytest.mark.parametrize(
    ("name", "shape", "error", "message"),
    [
        ("gguf:q9", [32], Refuse, "not known"),
        ("gguf:q4_0", [33], Malformed, "whole blocks"),
        ("gguf:q4_0", [2, 32], Malformed, "needs 36 bytes"),
    ],
)
def test_gguf_bad_input(name, shape, error, message):
    with pytest.raises(error, match=message):
        evaluate(functools.partial(gguf.dequantize_packed, format=name, shape=shape), np.zeros(18, np.uint8))


@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "size"), [(2, 1), (8, 1), (128, 1), (256, 1), (3, 5), (3, 39), (255, 7)])
def test_pack_and_unpack(radix, size, word):
    x = np.random.default_rng(0).integers(0, radix, (2, 43, 3)).astype(np.uint8)
    grouping = {"radix": radix, "group_size": size, "axis": 1}
    packed = evaluate(functools.partial(packing.pack, output_type=word, **grouping), x)
    np.testing.assert_array_equal(packed, reference("Pack", x, output_type=word, **grouping), strict=True)
    unpacked = evaluate(functools.partial(packing.unpack, **grouping), packed, np.array(43))
    np.testing.assert_array_equal(unpacked, x, strict=True)


def test_round_trip_with_open_sizes():
    def round_trip(x, count):
        return [packing.unpack(packing.pack(x, radix=3, group_size=5), count, radix=3, group_size=5)]

    x = np.random.default_rng(0).integers(0, 3, (2, 11), np.uint8)
    np.testing.assert_array_equal(run_core(round_trip, x, np.array(11), dynamic=True)[0], x)
