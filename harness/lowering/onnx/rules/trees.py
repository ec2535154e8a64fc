"""The tree ensembles of ai.onnx.ml. One kernel walks every tree for every sample."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, constant, grid
from harness.lowering.core.dtypes import float32, float64, int64
from harness.lowering.core.elementwise import is_inf, is_nan, where
from harness.lowering.core.indexing import take
from harness.lowering.core.reduction import reduce_max, reduce_min, reduce_sum
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx.registry import rule
from harness.lowering.onnx.rules.features import ML, as_rows, known
from harness.lowering.onnx.rules.predictors import label_of, transformed, two_columns, winner
from harness.lowering.onnx.strings import Elements

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
_MEMBER = _MODES.index("BRANCH_MEMBER")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_NODE_LISTS = (
    "base_values", "nodes_falsenodeids", "nodes_featureids", "nodes_hitrates", "nodes_modes", "nodes_nodeids",
    "nodes_missing_value_tracks_true", "nodes_treeids", "nodes_truenodeids", "nodes_values",
)  # fmt: skip


@dataclass(frozen=True)
class _Forest:
    """A link, in `roots` or `children`, is the number of a node, or `~n` for leaf n."""

    roots: np.ndarray
    children: np.ndarray  # [node, whether its test holds]
    features: np.ndarray
    modes: np.ndarray
    splits: np.ndarray
    missing_is_true: np.ndarray
    members: np.ndarray  # the sets of the membership tests in order, each closed by a NaN
    leaves: tuple[np.ndarray, np.ndarray, np.ndarray]  # leaf, target and weight of each contribution

    def __post_init__(self) -> None:
        columns = (self.children, self.features, self.modes, self.splits, self.missing_is_true)
        if len(set(map(len, columns))) > 1 or len(set(map(len, self.leaves))) > 1:
            raise Malformed("the attributes of the nodes, or those of the leaves, differ in length")
        if (self.children >= len(self.modes)).any() or (self.roots >= len(self.modes)).any():
            raise Malformed("a branch leads to a node that does not exist")

    def _is_member(self, node: Tensor, value: Tensor) -> Tensor:
        starts = np.concatenate([[0], np.flatnonzero(np.isnan(self.members)) + 1])
        is_set = self.modes == _MEMBER
        first = take(constant(starts[np.where(is_set, np.cumsum(is_set) - 1, -1)]), node)
        members = constant(np.append(self.members, math.nan), value.dtype)
        [last] = iterate(
            node.shape,
            [first],
            lambda i: ~is_nan(take(members, i)) & (take(members, i) != value),
            lambda i: [i + 1],
        )
        return take(members, last) == value

    def _holds(self, node: Tensor, value: Tensor) -> Tensor:
        split, mode = take(constant(self.splits), node), take(constant(self.modes, int64), node)
        tests = (value <= split, value < split, value >= split, value > split, value == split, value != split)
        holds = as_tensor(False)
        for code in map(int, np.unique(self.modes)):
            holds |= (mode == code) & (self._is_member(node, value) if code == _MEMBER else tests[code])
        return holds | (is_nan(value) & (take(constant(self.missing_is_true, int64), node) != 0))

    def _reached(self, x: Tensor) -> Tensor:
        """The leaf of each sample in each tree. Depth is counted, so that a cycle cannot hang the walk."""
        sample, tree = grid([x.shape[0], len(self.roots)])

        def descend(node: Tensor, depth: Tensor) -> list[Tensor]:
            value = take(x, sample, take(constant(self.features, int64), node))
            return [take(constant(self.children, int64), node, self._holds(node, value)), depth + 1]

        start = [take(constant(self.roots, int64), tree), as_tensor(0)]
        link, _ = iterate(
            tree.shape, start, lambda node, depth: (node >= 0) & (depth < len(self.modes)), descend
        )
        return (~link).settled()

    def predict(self, x: Tensor, targets: int, aggregate: str) -> Tensor:
        if aggregate not in _AGGREGATES:
            raise Malformed(f"unknown aggregate_function {aggregate!r}")
        leaves, columns, weights = self.leaves
        if ((columns < 0) | (columns >= targets)).any():
            raise Malformed(f"a leaf's target is not among the {targets} targets")
        merge, neutral = {"MIN": (np.minimum, math.inf), "MAX": (np.maximum, -math.inf)}.get(
            aggregate, (np.add, 0)
        )
        count = 1 + max(leaves.max(initial=0), ~self.children.min(initial=0), ~self.roots.min(initial=0))
        table = np.full((count, targets), neutral, weights.dtype)
        merge.at(table, (leaves, columns), weights)
        x = as_rows(x).to(float64 if x.dtype == float64 else float32).settled()
        sample, target, tree = grid([x.shape[0], targets, len(self.roots)])
        votes = take(constant(table), take(self._reached(x), sample, tree), target).to(x.dtype)
        if aggregate in ("SUM", "AVERAGE"):
            return reduce_sum(votes, 2) / (len(self.roots) if aggregate == "AVERAGE" else 1)
        extreme = (reduce_min if aggregate == "MIN" else reduce_max)(votes, 2)
        return where(is_inf(extreme), 0, extreme)


@rule("TreeEnsemble", domain=ML)
def tree_ensemble(
    x: Tensor,
    *,
    n_targets: int,
    tree_roots: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_modes: Tensor,
    nodes_splits: Tensor,
    nodes_truenodeids: Sequence[int],
    nodes_trueleafs: Sequence[int],
    nodes_falsenodeids: Sequence[int],
    nodes_falseleafs: Sequence[int],
    leaf_targetids: Sequence[int],
    leaf_weights: Tensor,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    nodes_hitrates: Tensor | None = None,
    membership_values: Tensor | None = None,
    aggregate_function: int = 1,
    post_transform: int = 0,
) -> Tensor:
    if aggregate_function not in range(len(_AGGREGATES)) or post_transform not in range(len(_TRANSFORMS)):
        raise Malformed("aggregate_function or post_transform is out of range")
    links = np.array([nodes_falsenodeids, nodes_truenodeids])
    forest = _Forest(
        np.array(tree_roots),
        np.where([nodes_falseleafs, nodes_trueleafs], ~links, links).T,
        np.array(nodes_featureids),
        known(nodes_modes, int64),
        known(nodes_splits, float32),
        np.array(nodes_missing_value_tracks_true or [0] * len(nodes_featureids)),
        known(() if membership_values is None else membership_values, float32),
        (np.arange(len(leaf_targetids)), np.array(leaf_targetids), known(leaf_weights, float32)),
    )
    scores = forest.predict(x, n_targets, _AGGREGATES[aggregate_function])
    return transformed(scores, _TRANSFORMS[post_transform]).to(x.dtype)


def _numbers(attributes: Mapping[str, Any], name: str) -> np.ndarray:
    return known(attributes.get(f"{name}_as_tensor", attributes.get(name, ())), float32)


def _listed_forest(attributes: Mapping[str, Any], prefix: str) -> _Forest:
    """From the older form, where leaves are among the nodes, and nodes go by tree and id."""
    named = (f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights"))
    if unknown := {name.removesuffix("_as_tensor") for name in attributes} - {*_NODE_LISTS, *named}:
        raise Refuse(f"the attribute {min(unknown)!r} is not supported")
    trees, modes = attributes.get("nodes_treeids", ()), attributes.get("nodes_modes", ())
    try:
        keys = list(zip(trees, attributes["nodes_nodeids"], strict=True))
        leaf = {
            key: n for n, key in enumerate(k for k, mode in zip(keys, modes, strict=True) if mode == "LEAF")
        }
        link = {key: ~leaf[key] if key in leaf else n for n, key in enumerate(keys)}
        branches = zip(keys, attributes["nodes_falsenodeids"], attributes["nodes_truenodeids"], strict=True)
        children = [
            [link[key if key in leaf else (key[0], child)] for child in pair] for key, *pair in branches
        ]
        owners = zip(attributes[f"{prefix}_treeids"], attributes[f"{prefix}_nodeids"], strict=True)
        return _Forest(
            np.array(list({key[0]: link[key] for key in reversed(keys)}.values())[::-1]),
            np.array(children),
            np.array(attributes["nodes_featureids"]),
            np.array([0 if mode == "LEAF" else _MODES.index(mode) for mode in modes]),
            _numbers(attributes, "nodes_values"),
            np.array(attributes.get("nodes_missing_value_tracks_true") or [0] * len(keys)),
            np.array([]),
            (
                np.array([leaf[owner] for owner in owners], np.int64),
                np.array(attributes[f"{prefix}_ids"], np.int64),
                _numbers(attributes, f"{prefix}_weights"),
            ),
        )
    except (KeyError, ValueError) as error:
        raise Malformed(f"the attributes do not describe trees: {error!r}") from None


@rule("TreeEnsembleRegressor", domain=ML)
def tree_ensemble_regressor(
    x: Tensor, *, n_targets: int, aggregate_function: str = "SUM", post_transform: str = "NONE", **trees: Any
) -> Tensor:
    scores = _listed_forest(trees, "target").predict(x, n_targets, aggregate_function)
    base = _numbers(trees, "base_values")
    return transformed(scores + constant(base) if base.size else scores, post_transform).to(float32)


@rule("TreeEnsembleClassifier", domain=ML)
def tree_ensemble_classifier(
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **trees: Any,
) -> list[Elements]:
    labels = classlabels_strings or classlabels_int64s
    forest, base = _listed_forest(trees, "class"), _numbers(trees, "base_values")
    scores = forest.predict(x, len(labels), "SUM")
    _, classes, weights = forest.leaves
    if len(labels) != 2 or len(set(classes)) != 1:
        scores = scores + constant(base) if base.size else scores
        return [label_of(labels, winner(scores)), transformed(scores, post_transform).to(float32)]
    # The trees of two classes give one score: a share if no weight is negative, else a margin.
    scored, is_share = int(classes[0]), bool((weights >= 0).all())
    score = scores[:, scored, None] + (float(base[scored]) if scored < base.size else 0)
    if scored == 0 and base.size < 2:
        both = two_columns(score, post_transform, is_share=is_share)
    else:
        both = transformed(where(scores.iota(1) == scored, score, 0), post_transform)
    return [label_of(labels, score[:, 0] > (0.5 if is_share else 0)), both.to(float32)]
