from types import SimpleNamespace

import onnx
import pytest

from harness.formats.onnx.cutting.sizes import _starts_a_run_time_broadcast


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
