import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_samples import NEG, cases, load, load_path, model, reference_outputs

from harness.core.case import DataSet
from harness.core.compare import compare
from harness.core.errors import SkipCase, UsageError
from harness.formats.onnx.graphs import declared_shape

RESHAPE = """(float[2,6] x, int64[2] s) => (float[?,?] y) <float[2,6] n> { n = Neg(x) y = Reshape(n, s) }"""


def test_ids_select_variants():
    chosen = cases("onnx_node/test_reshape_one_dim", variants=("original", "dynamic", "constant"))
    assert [(case.id, case.variant) for case in chosen] == [
        ("onnx_node/test_reshape_one_dim", ""),
        ("onnx_node/dynamic/test_reshape_one_dim", "dynamic"),
        ("onnx_node/constant/test_reshape_one_dim", "constant"),
    ]
    assert cases(chosen[1].target)[0].variant == "dynamic"


def test_a_variant_that_changes_nothing_does_not_run():
    with pytest.raises(UsageError, match="has no variant constant"):
        cases("onnx_node/constant/test_add")
    with pytest.raises(SkipCase, match="no shape-like input"):
        load(NEG, variant="constant")


def test_dynamic_keeps_ranks_and_the_lengths_of_shapes():
    graph = load(RESHAPE, variant="dynamic").model.proto.graph
    x, s, y = (declared_shape(value.type) for value in (*graph.input, *graph.output))
    assert s == [2]
    assert len({dim for dim in x + y if isinstance(dim, str)}) == 4
    assert not graph.value_info


def test_constant_keeps_the_data_sets_that_share_its_values():
    x = np.arange(12, dtype=np.float32).reshape(2, 6)
    stored = [DataSet([x, np.int64(shape)], [-x.reshape(shape)]) for shape in ([3, 4], [4, 3], [3, 4])]
    subject = load(RESHAPE, stored, variant="constant")
    assert [len(data.inputs) for data in subject.data_sets] == [1, 1]
    assert compare(reference_outputs(subject), subject.data_sets[1].expected, None).ok


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("test_slice", ["starts", "ends", "axes", "steps"]),
        ("test_constant_pad", ["pads"]),
        ("test_affine_grid_2d_expanded", ["size"]),
        ("test_center_crop_pad_crop_expanded", ["shape"]),
    ],
)
def test_shape_like_inputs_become_initializers(name, constants):
    proto = load_path(f"onnx_node/constant/{name}").model.proto
    onnx.checker.check_model(proto, full_check=True)
    assert [tensor.name for tensor in proto.graph.initializer] == constants


def test_data_that_only_lends_its_shape_is_not_shape_like():
    with pytest.raises(SkipCase):
        load("(float[3] x) => (float[3] y) { s = Shape(x) y = Reshape(x, s) }", variant="constant")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int8, np.uint64])
def test_other_dtypes(dtype):
    subject = load_path(f"onnx_node/{np.dtype(dtype).name}/test_add")
    x, y = subject.data_sets[0].inputs
    assert x.dtype == y.dtype == dtype
    assert len(set(x.ravel().tolist())) > 5
    assert compare(reference_outputs(subject), [x + y], subject.tolerance).ok
    onnx.checker.check_model(subject.model.proto, full_check=True)


def test_only_what_the_schema_ties_and_allows_is_retyped():
    inputs = load_path("onnx_node/float16/test_resize_upsample_scales_linear").data_sets[0].inputs
    assert [array.dtype for array in inputs] == [np.float16, np.float32]
    assert {case.variant for case in cases("onnx_node/test_sin", variants=("dtypes",))} == {
        "float16",
        "bfloat16",
        "float64",
    }


def test_a_reference_that_misses_the_stored_outputs_is_not_trusted():
    x = np.ones((2, 3), np.float32)
    with pytest.raises(SkipCase, match="no reference reproduces"):
        load(model(NEG), [DataSet([x], [x])], variant="float16")
