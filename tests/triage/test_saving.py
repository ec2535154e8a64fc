import numpy as np
from onnx_samples import model

from harness.cases import discover
from harness.formats.onnx.model import OnnxModel


def test_outputs_of_a_case_that_loaded_otherwise_in_the_worker_give_way_to_the_reference(tmp_path):
    x = np.float32([1, -2])
    OnnxModel(model("(float[2] x) => (float[2] y) { y = Neg(x) }")).specimen([x], [x, x]).save(
        tmp_path / "case"
    )
    [selection] = discover([str(tmp_path / "case")])
    [expected] = selection.cases[0].load().data_sets[0].expected
    np.testing.assert_array_equal(expected, -x)
