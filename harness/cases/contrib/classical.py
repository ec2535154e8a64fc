"""The models and encoders of ai.onnx.ml, as scikit-learn exports have them. Most have no node case."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.cases.contrib.nodes import Row, floats, int64s, row

_X = floats(12, 3)
_WORDS = np.array([["pear", "", "größe"], ["pea", "plum", "pears"]], object)
_NAMES = ["pears", "größe", "pea"]
_MARGINS, _SHARES = [0.5, -1.0, 0.2, -0.3, 0.4], [0.1, 0.4, 0.2, 0.05, 0.35]


def _ml(op: str, detail: str, *inputs: np.ndarray, **attributes: Any) -> Row:
    outputs = 2 if op.endswith("Classifier") else 1
    return row(f"ai.onnx.ml.{op}", detail, *(inputs or [_X]), outputs=outputs, **attributes)


def _numbers(count: int, seed: int = 0) -> list[float]:
    return list(map(float, floats(count, seed=seed)))


def _forest(prefix: str, targets: list[int], weights: list[float]) -> dict[str, Any]:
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
    }


def _trees() -> Iterator[Row]:
    holes, op = np.where(_X > 1, np.nan, _X), "TreeEnsembleRegressor"
    for name in ("SUM", "AVERAGE"):
        trees = _forest("target", [0, 0, 0, 1, 1], _MARGINS)
        yield _ml(op, name, holes, aggregate_function=name, base_values=[1.0, 2.0], n_targets=2, **trees)
    for name in ("MIN", "MAX"):
        yield _ml(
            op, name, holes, aggregate_function=name, n_targets=1, **_forest("target", [0] * 5, _MARGINS)
        )
    yield _ml(op, "PROBIT", post_transform="PROBIT", n_targets=1, **_forest("target", [0] * 5, _SHARES))
    op, trees = "TreeEnsembleClassifier", _forest("class", [0, 1, 2, 0, 1], _SHARES)
    yield _ml(op, "three_strings", holes, classlabels_strings=_NAMES, post_transform="SOFTMAX", **trees)
    binary = {
        "shares": _forest("class", [0] * 5, _SHARES),
        "margins": _forest("class", [0] * 5, _MARGINS) | {"base_values": [0.2]},
        "two_base_values": _forest("class", [0] * 5, _MARGINS) | {"base_values": [0.1, 0.3]},
        "second_class": _forest("class", [1] * 5, _SHARES),
    }
    for detail, trees in binary.items():
        for name in ("NONE", "LOGISTIC", "SOFTMAX"):
            yield _ml(op, f"binary_{detail}_{name}", classlabels_int64s=[4, 9], post_transform=name, **trees)


def _machine(detail: str, classes: int, **attributes: Any) -> Row:
    return _ml(
        "SVMClassifier",
        detail,
        classlabels_strings=_NAMES[:classes],
        vectors_per_class=[2] * classes,
        support_vectors=_numbers(6 * classes),
        coefficients=_numbers(2 * classes * (classes - 1)),
        rho=_numbers(classes * (classes - 1) // 2),
        kernel_params=[0.4, 0.5, 3.0],
        **attributes,
    )


def _lines() -> Iterator[Row]:
    three: dict[str, Any] = {"coefficients": _numbers(9), "intercepts": _numbers(3)}
    one: dict[str, Any] = {"coefficients": _numbers(3), "intercepts": [0.1]}
    yield _ml("LinearRegressor", "", targets=3, **three)
    for name in ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"):
        yield _ml("LinearClassifier", name, classlabels_ints=[4, 9, 2], post_transform=name, **three)
        yield _ml(
            "LinearClassifier", f"binary_{name}", classlabels_strings=_NAMES[:2], post_transform=name, **one
        )
        yield _machine(f"binary_{name}", 2, kernel_type="RBF", post_transform=name)
    yield _machine("POLY", 3, kernel_type="POLY")
    yield _machine("probabilities", 3, kernel_type="RBF", prob_a=_numbers(3), prob_b=_numbers(3, 1))
    support: dict[str, Any] = {"n_supports": 2, "support_vectors": _numbers(6), "coefficients": _numbers(2)}
    yield _ml(
        "SVMRegressor", "SIGMOID", kernel_type="SIGMOID", kernel_params=[0.4, 0.5, 0.0], rho=[0.1], **support
    )
    yield _ml(
        "SVMRegressor", "one_class", coefficients=_numbers(3), rho=[0.2], one_class=1, kernel_params=[0.0] * 3
    )


def _encoders() -> Iterator[Row]:
    yield _ml("Scaler", "", offset=_numbers(3), scale=_numbers(3, 1))
    for norm in ("MAX", "L1", "L2"):
        yield _ml("Normalizer", norm, norm=norm)
    holes = np.where(_X > 0.5, np.nan, _X)
    yield _ml("Imputer", "", holes, imputed_value_floats=_numbers(3), replaced_value_float=float("nan"))
    yield _ml("FeatureVectorizer", "", _X, floats(12, 2), inputdimensions=[2, 4])
    yield _ml("ArrayFeatureExtractor", "strings", _WORDS, int64s([2, 0]))
    yield _ml("ZipMap", "strings", classlabels_strings=_NAMES)
    yield _ml("ZipMap", "integers", classlabels_int64s=[7, -1, 3])
    yield _ml("OneHotEncoder", "integers", int64s([[1, 7], [3, 1]]), cats_int64s=[3, 1])
    yield _ml("OneHotEncoder", "strings", _WORDS, cats_strings=_NAMES)
    for detail, x in (("from_strings", _WORDS), ("to_strings", int64s([7, 1, 6]))):
        yield _ml("CategoryMapper", detail, x, cats_strings=_NAMES, cats_int64s=[5, 6, 7], default_int64=-3)
    yield _ml(
        "LabelEncoder",
        "strings",
        _WORDS,
        keys_strings=_NAMES,
        values_strings=_NAMES[::-1],
        default_string="none",
    )
    keys = [5.0, float("nan"), 2.0]
    yield _ml(
        "LabelEncoder",
        "floats",
        np.array([2, np.nan, 5, -1], np.float32),
        keys_floats=keys,
        values_int64s=[7, 8, 9],
    )


def rows() -> Iterator[Row]:
    for part in (_trees, _lines, _encoders):
        yield from part()
