from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from harness.formats.onnx.cutting.sizes import _starts_a_run_time_broadcast
from harness.formats.onnx.cutting.types import fitted


@pytest.mark.parametrize(
    ("declared", "cropped", "refused"),
    [
        ("n", {"a": (1, 6), "b": (5, 6)}, True),
        ("n", {"a": (1, 6), "b": (1, 6)}, False),
        ("n", {"a": (2, 6), "b": (2, 1)}, False),
        (5, {"a": (1, 6), "b": (5, 6)}, False),
    ],
)
def test_a_crop_does_not_make_a_dynamic_size_broadcast(declared, cropped, refused):
    type_ = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [declared, 6])
    parts = SimpleNamespace(types={"a": type_, "b": type_})
    assert _starts_a_run_time_broadcast(parts, {"a": (5, 6), "b": (5, 6)}, cropped) == refused


@pytest.mark.parametrize(
    ("items", "shape"),
    [
        ([(2, 5, 1), (2, 5, 1)], [2, "n", 1]),
        ([(2, 5, 4), (1, 6, 4)], [None, None, 4]),
        ([(2,), (2, 2)], None),
    ],
)
def test_the_type_of_a_sequence_follows_its_cropped_items(items, shape):
    def sequence_of(shape):
        element = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape)
        return onnx.helper.make_sequence_type_proto(element)

    value = [np.zeros(item, np.float32) for item in items]
    assert fitted(sequence_of([3, "n", 4]), value, {}) == sequence_of(shape)
