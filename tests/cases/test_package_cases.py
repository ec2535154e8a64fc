import zlib

import ml_dtypes
import numpy as np
import pytest
from onnx_samples import cases, load_path

from harness.cases.onnx import node_builder, node_store
from harness.cases.onnx.node_store import Record
from harness.core.case import Tolerance


def data(name):
    return load_path(f"onnx_node/{name}").data_sets[0]


def test_node_ids():
    ids = [case.id for case in cases("onnx_node")]
    assert len(set(ids)) == len(ids) > 1500
    assert "onnx_node/test_add" in ids


def test_random_inputs_are_the_same_on_every_build():
    x, y = data("test_add").inputs
    np.testing.assert_array_equal(x, np.random.RandomState(0).randn(3, 4, 5).astype(np.float32))
    np.testing.assert_array_equal(data("test_add").expected[0], x + y)


def test_values_are_arrays_lists_or_none():
    narrow = data("test_cast_FLOAT_to_INT4")
    assert narrow.expected[0].dtype == ml_dtypes.int4
    np.testing.assert_array_equal(narrow.expected[0].astype(int)[1], narrow.inputs[0][1])
    assert isinstance(data("test_clip_example").inputs[1], np.ndarray)
    assert [item.dtype for item in data("test_sequence_insert_at_back").expected[0]] == [np.int64] * 4
    assert data("test_optional_has_element_empty_optional_input").inputs == [None]


def test_tolerances_are_onnxs_own():
    assert load_path("onnx_node/test_add").tolerance == Tolerance(1e-3, 1e-7)
    assert load_path("onnx_node/test_cast_FLOAT_to_BFLOAT16").tolerance.rtol == 1e-3


def test_model_cases():
    ids = {case.id for case in cases("onnx_package")}
    assert {"onnx_package/simple/test_sign_model", "onnx_package/light/light_squeezenet"} <= ids
    sign = load_path("onnx_package/simple/test_sign_model").data_sets[0]
    np.testing.assert_array_equal(np.sign(sign.inputs[0]), sign.expected[0])


@pytest.mark.parametrize("damage", ["whole file", "one record"])
def test_a_damaged_store_is_rebuilt(tmp_path, monkeypatch, damage):
    record = Record(1e-3, 0.0, b"model", [b"input", b""])
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(node_builder, "_rows", lambda: [("node", "test_one", record.pack())])
    monkeypatch.setattr(node_store, "_build", node_builder.build)
    assert node_store.names("node") == ["test_one"]
    (file,) = tmp_path.rglob("*.sqlite")
    flipped = record.pack()[:-1] + bytes([record.pack()[-1] ^ 1])
    with pytest.raises(zlib.error):
        Record.unpack(flipped)
    file.write_bytes(
        b"junk" * 999 if damage == "whole file" else file.read_bytes().replace(record.pack(), flipped)
    )
    assert node_store.record("node", "test_one") == record
