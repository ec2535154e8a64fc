"""Makes a model's settings small, by their names. The rules are data; this is what their roles mean."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from harness.cases.architectures.recipes import Recipes, Rule

ORDINARY_TOKENS = (3, 96)  # inputs are drawn from these, and special tokens are moved above them
_SPECIAL_TOKENS = 31
_MOST_KINDS = 4  # of layers


class Degree(Enum):
    """How far widths shrink. A model that does not run at one degree is tried at the next."""

    FULLY = auto()
    TO_FEWER_HEADS = auto()  # each of its usual size
    NOT_AT_ALL = auto()


def shrunk(settings: Mapping[str, Any], recipes: Recipes, degree: Degree) -> dict[str, Any]:
    rules = {key: recipes.rule_for(key) for key in settings}

    def first(role: str) -> str | None:
        return next((key for key in settings if rules[key].role == role and _is_count(settings[key])), None)

    heads_key, depth_key = first("heads"), first("layers")
    heads = settings[heads_key] if heads_key else 0
    fewer_heads = _fewer(heads, rules[heads_key]) if heads_key else 0

    def smaller(value: Any, rule: Rule) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(smaller(item, rule) for item in value)
        if not _is_count(value):
            return value
        if rule.role == "token":
            return value if value < ORDINARY_TOKENS[1] else ORDINARY_TOKENS[1] + value % _SPECIAL_TOKENS
        if rule.role in ("heads", "shared heads", "head size", "width") and degree == Degree.NOT_AT_ALL:
            return value
        if rule.role in ("heads", "shared heads"):
            return fewer_heads if value == heads else _fewer(value, rule)
        if rule.role in ("head size", "width") and degree == Degree.TO_FEWER_HEADS:
            return value * fewer_heads // heads if rule.role == "width" and heads else value
        return min(value, rule.most or value)

    small = {key: smaller(value, rules[key]) for key, value in settings.items()}
    if depth_key:
        small |= _with_fewer_layers(settings, small, rules, depth_key)
    return small


def _fewer(heads: int, rule: Rule) -> int:
    """A power of two, by which a width can be divided."""
    return 1 << min(heads, rule.most or heads).bit_length() - 1


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _with_fewer_layers(
    settings: Mapping[str, Any], small: Mapping[str, Any], rules: Mapping[str, Rule], depth_key: str
) -> dict[str, Any]:
    """Keeps one layer of each kind that the lists among the settings tell apart, and each that they pick."""
    depth = settings[depth_key]
    lists = {key: value for key, value in settings.items() if isinstance(value, list | tuple)}
    some, each = (
        {k: v for k, v in lists.items() if rules[k].role == r} for r in ("some layers", "each layer")
    )
    per_layer = [
        k for k, v in lists.items() if len(v) == depth and k not in {*some, *each} and _of_layers(k, depth)
    ]
    leading = {key: n for key, n in settings.items() if rules[key].role == "first layers" and _is_count(n)}
    groups = [*some.values(), *map(range, leading.values())]
    kinds: dict[str, int] = {}
    for layer in range(depth):
        kind = [*(small[key][layer] for key in per_layer), *(layer in group for group in groups)]
        kinds.setdefault(repr(kind), layer)
    # A backbone counts its layers from 1, after the stem.
    picked = {
        key: [n - key.endswith("out_indices") * (depth in value) for n in value]
        for key, value in each.items()
    }
    wanted = {layer for layers in picked.values() for layer in layers if 0 <= layer < depth}
    covered = list(kinds.values())[:_MOST_KINDS] if len(kinds) > 1 or not wanted else []
    kept = sorted({*wanted, *covered})
    spare = [layer for layer in range(depth) if layer not in kept]
    kept = sorted([*kept, *spare[: max(0, small[depth_key] - len(kept))]])
    changed: dict[str, Any] = {depth_key: len(kept)}
    changed |= {key: [small[key][layer] for layer in kept] for key in per_layer}
    changed |= {key: [kept.index(layer) for layer in value if layer in kept] for key, value in some.items()}
    changed |= {key: sum(layer < count for layer in kept) for key, count in leading.items()}
    for key, layers in picked.items():
        pairs = zip(each[key], layers, strict=True)
        changed[key] = [
            kept.index(layer) + given - layer if layer in kept else min(given, len(kept))
            for given, layer in pairs
        ]
    return {key: type(settings[key])(value) for key, value in changed.items()}


def _of_layers(key: str, depth: int) -> bool:
    """A short list may have as many items as there are layers by chance."""
    return depth > 8 or "layer" in key or "types" in key
