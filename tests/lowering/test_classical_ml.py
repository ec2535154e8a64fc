"""The ai.onnx.ml ops against onnxruntime. Most have no node case."""

import numpy as np
import pytest
from lowering.node_batches import Call, check_calls, model_of
from lowering.support import floats, ints

from harness.lowering import InvalidModel, Unsupported, lower_onnx

X = floats(12, 3)


def _ml(op, x=X, outputs=1, **attributes):
    return Call(f"ai.onnx.ml.{op}", x if isinstance(x, list) else [x], attributes, outputs)


def _numbers(count, seed=0):
    return floats(count, seed=seed).tolist()


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_preprocessing(dynamic):
    holes = np.where(X > 0.5, np.nan, X)
    keys = np.array([2, np.nan, 5, -1], np.float32)
    grams = {"ngram_counts": [0, 2], "pool_int64s": [1, 2, 1, 2, 2, 2], "ngram_indexes": [3, 0, 2, 1]}
    grams |= {
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 1,
        "weights": [1.0, 2.0, 3.0, 4.0],
    }
    calls = [
        _ml("Scaler", offset=_numbers(3), scale=_numbers(3, 1)),
        *(_ml("Normalizer", norm=norm) for norm in ("MAX", "L1", "L2")),
        _ml("Imputer", holes, imputed_value_floats=_numbers(3), replaced_value_float=float("nan")),
        _ml("OneHotEncoder", ints([1, 7], [3, 1]), cats_int64s=[3, 1]),
        _ml("FeatureVectorizer", [X, X[:, :2].copy()], inputdimensions=[2, 4]),
        _ml("ArrayFeatureExtractor", [X[0], ints(2, 0)]),
        _ml(
            "LabelEncoder",
            keys,
            keys_floats=[5.0, float("nan"), 2.0],
            values_int64s=[7, 8, 9],
            default_int64=4,
        ),
        *(
            Call("TfIdfVectorizer", [ints([1, 2, 2, 2], [2, 1, 0, 2])], {"mode": m, **grams})
            for m in ("IDF", "TFIDF")
        ),
    ]
    check_calls(calls, dynamic=dynamic, ml=4)


def _machine(classes, **attributes):
    pairs = classes * (classes - 1) // 2
    return _ml(
        "SVMClassifier",
        outputs=2,
        classlabels_ints=[5, 6, 7][:classes],
        vectors_per_class=[2] * classes,
        support_vectors=_numbers(6 * classes),
        coefficients=_numbers(2 * classes * (classes - 1)),
        rho=_numbers(pairs),
        kernel_params=[0.4, 0.5, 3.0],
        **attributes,
    )


def test_linear_models_and_support_vectors():
    line = {"coefficients": _numbers(9), "intercepts": _numbers(3)}
    support = {"n_supports": 2, "support_vectors": _numbers(6), "coefficients": _numbers(2), "rho": [0.1]}
    calls = [
        _ml("LinearRegressor", targets=3, **line),
        *(
            _ml("LinearClassifier", outputs=2, classlabels_ints=[4, 9, 2], post_transform=name, **line)
            for name in ("LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO")
        ),
        _ml(
            "LinearClassifier", outputs=2, classlabels_ints=[4, 9], coefficients=_numbers(3), intercepts=[0.1]
        ),
        _ml("SVMRegressor", kernel_type="SIGMOID", kernel_params=[0.4, 0.5, 0.0], **support),
        _ml("SVMRegressor", coefficients=_numbers(3), rho=[0.2], one_class=1, kernel_params=[0.0] * 3),
        _machine(3, kernel_type="POLY"),
        _machine(2, kernel_type="RBF"),
        _machine(2, kernel_type="LINEAR", post_transform="LOGISTIC"),
        _machine(3, kernel_type="RBF", prob_a=_numbers(3), prob_b=_numbers(3, 1)),
    ]
    check_calls(calls)


def _trees(prefix, targets, weights, **attributes):
    """Two trees: one with three leaves, and one with two."""
    return {
        "nodes_treeids": [0] * 5 + [1] * 3,
        "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "BRANCH_GT", "LEAF", "LEAF", "LEAF", "BRANCH_LT", "LEAF", "LEAF"],
        "nodes_featureids": [0, 1, 0, 0, 0, 2, 0, 0],
        "nodes_values": [0.3, -0.2, 0, 0, 0, 0.1, 0, 0],
        "nodes_truenodeids": [1, 3, 0, 0, 0, 1, 0, 0],
        "nodes_falsenodeids": [2, 4, 0, 0, 0, 2, 0, 0],
        "nodes_missing_value_tracks_true": [1] + [0] * 7,
        f"{prefix}_treeids": [0, 0, 0, 1, 1],
        f"{prefix}_nodeids": [2, 3, 4, 1, 2],
        f"{prefix}_ids": targets,
        f"{prefix}_weights": weights,
        **attributes,
    }


def test_tree_ensembles():
    x, signed, shares = np.where(X > 1, np.nan, X), [0.5, -1.0, 0.2, -0.3, 0.4], [0.1, 0.4, 0.2, 0.05, 0.35]
    regressions = [
        _trees(
            "target", [0, 0, 0, 1, 1], signed, aggregate_function=name, base_values=[1.0, 2.0], n_targets=2
        )
        for name in ("SUM", "AVERAGE")
    ]
    regressions += [
        _trees("target", [0] * 5, signed, aggregate_function=f, n_targets=1) for f in ("MIN", "MAX")
    ]
    regressions.append(_trees("target", [0] * 5, shares, post_transform="PROBIT", n_targets=1))
    classes = [
        _trees("class", [0, 1, 2, 0, 1], shares, classlabels_int64s=[3, 5, 8], post_transform="SOFTMAX"),
        _trees("class", [0] * 5, shares, classlabels_int64s=[0, 1]),
        _trees(
            "class", [0] * 5, signed, classlabels_int64s=[0, 1], post_transform="LOGISTIC", base_values=[0.2]
        ),
    ]
    check_calls(
        [_ml("TreeEnsembleRegressor", x, **trees) for trees in regressions]
        + [_ml("TreeEnsembleClassifier", x, 2, **trees) for trees in classes]
    )


def test_one_score_for_two_classes():
    line = {"classlabels_ints": [4, 9], "coefficients": _numbers(3), "intercepts": [0.1]}
    signed, shares = [0.5, -1.0, 0.2, -0.3, 0.4], [0.1, 0.4, 0.2, 0.05, 0.35]
    calls = []
    for name in ("NONE", "LOGISTIC", "SOFTMAX"):
        forests = [
            _trees("class", [0] * 5, shares, base_values=[0.1]),
            _trees("class", [0] * 5, signed, base_values=[0.1, 0.3]),
            _trees("class", [0] * 5, signed),
            _trees("class", [1] * 5, shares),
        ]
        calls += [
            _ml(
                "TreeEnsembleClassifier",
                outputs=2,
                classlabels_strings=["no", "yes"],
                post_transform=name,
                **trees,
            )
            for trees in forests
        ]
        calls += [
            _ml("LinearClassifier", outputs=2, post_transform=name, **line),
            _machine(2, post_transform=name),
        ]
    check_calls(calls)


def test_an_unknown_attribute_of_trees_is_refused():
    trees = _trees("target", [0] * 5, [1.0] * 5, n_targets=1, base_value=1.0)
    with pytest.raises(Unsupported, match="'base_value' is not supported"):
        lower_onnx(model_of([_ml("TreeEnsembleRegressor", **trees)])[0])


def test_a_branch_to_nowhere_is_invalid():
    trees = _trees("target", [0] * 5, [1.0] * 5, n_targets=1, nodes_truenodeids=[9] * 8)
    with pytest.raises(InvalidModel, match="do not describe trees"):
        lower_onnx(model_of([_ml("TreeEnsembleRegressor", **trees)])[0])
