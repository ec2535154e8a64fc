"""Maps and strings as the inputs and outputs of cases."""

import numpy as np
import onnx
import pytest
from onnx_samples import load, load_path, model, reference_outputs

from harness.core.case import DataSet
from harness.core.compare import compare
from harness.core.maps import without_maps

ML = ', "ai.onnx.ml": 3'
ZIPPED = """(map(string, float) x) => (seq(map(string, float)) y) {
  row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "c", "é"]>(x)
  y = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "x", "y"]>(row)
}"""


def test_a_generated_map_has_keys_that_the_model_knows():
    subject = load(model(ZIPPED, domains=ML))
    [[keys, values]], [[labels, scores]] = subject.data_sets[0].inputs, reference_outputs(subject)
    assert keys.tolist() == ["b", "é"]
    assert labels.tolist() == ["x", "y", "z"]
    np.testing.assert_array_equal(scores, np.float32([[0, values[1], values[0]]]), strict=True)


def test_maps_are_stored_as_onnx_stores_them(workdir):
    subject = load(model(ZIPPED, domains=ML))
    inputs, outputs = subject.data_sets[0].inputs, reference_outputs(subject)
    subject.model.save(workdir, [DataSet(inputs, outputs)])
    [stored] = load_path(workdir).data_sets
    assert compare([*stored.inputs, *stored.expected], [*inputs, *outputs], None).ok
    written = onnx.SequenceProto.FromString((workdir / "test_data_set_0" / "output_0.pb").read_bytes())
    assert [list(entries.string_keys) for entries in written.map_values] == [[b"x", b"y", b"z"]]


@pytest.mark.parametrize(
    ("actual", "ok"),
    [
        ([{2: 0.75, 1: 0.25}], True),
        ([{1: 0.75, 2: 0.25}], False),
        ([{1: 0.25, 3: 0.75}], False),
        ([{1: 0.25, 2: 0.75}] * 2, False),
        ({1: 0.25, 2: 0.75}, False),
    ],
)
def test_maps_agree_by_key(actual, ok):
    assert compare([without_maps(actual)], [without_maps([{1: 0.25, 2: 0.75}])], None).ok == ok


def test_each_column_of_strings_draws_on_its_own_categories():
    graph = """(string[40, 2] x) => (float[40, 1, 2] y, int64[40, 1] z) <int64[1] i = {0}, int64[1] j = {1}> {
      a = Gather<axis = 1>(x, i)
      b = ai.onnx.ml.ArrayFeatureExtractor(x, j)
      y = ai.onnx.ml.OneHotEncoder<cats_strings = ["red", "blue"], zeros = 0>(a)
      z = ai.onnx.ml.LabelEncoder<keys_strings = ["S", "M"], values_int64s = [0, 1]>(b)
    }"""
    [x] = load(model(graph, domains=ML)).data_sets[0].inputs
    assert (set(x[:, 0]), set(x[:, 1])) == ({"red", "blue"}, {"S", "M", "alpha"})
