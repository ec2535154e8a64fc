"""The ai.onnx.ml ops and TfIdfVectorizer, beyond what the `onnx_contrib` suite has."""

import pytest
from lowering.node_batches import Call, check_calls, model_of
from lowering.support import floats, ints

from harness.lowering import InvalidModel, Unsupported, lower_onnx

STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0] * 3,
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"],
    "nodes_featureids": [0] * 3,
    "nodes_values": [0.0] * 3,
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_weighted_grams_and_a_lone_sample(dynamic):
    grams = {"ngram_counts": [0, 2], "pool_int64s": [1, 2, 1, 2, 2, 2], "ngram_indexes": [3, 0, 2, 1]}
    grams |= {
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 1,
        "weights": [1.0, 2.0, 3.0, 4.0],
    }
    x = ints([1, 2, 2, 2], [2, 1, 0, 2])
    calls = [Call("TfIdfVectorizer", [x], {"mode": mode, **grams}) for mode in ("IDF", "TFIDF")]
    check_calls([*calls, Call("ai.onnx.ml.ArrayFeatureExtractor", [floats(3), ints(2, 0)])], dynamic=dynamic)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"nodes_truenodeids": [9] * 3}, InvalidModel, "do not describe trees"),
        ({"base_value": 1.0}, Unsupported, "'base_value' is not supported"),
    ],
)
def test_faulty_trees(change, error, words):
    with pytest.raises(error, match=words):
        lower_onnx(model_of([Call("ai.onnx.ml.TreeEnsembleRegressor", [floats(2, 1)], STUMP | change)])[0])
