import ml_dtypes
import numpy as np
from onnx_samples import cases, load_path

from harness.cases.onnx import node_store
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


def test_a_damaged_record_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path))
    record = node_store.record("node", "test_abs")
    (file,) = tmp_path.rglob("node.test_abs.*")
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert node_store.record("node", "test_abs") == record
