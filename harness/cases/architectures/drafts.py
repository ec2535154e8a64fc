"""A way to build a model that may or may not work, and the inputs to try on it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.cases.architectures.recipes import Exceptions, Recipes, Size
from harness.cases.models.manifest import InputSpec

Specs = dict[str, InputSpec]


@dataclass(frozen=True)
class Draft:
    build: Callable[[], Any]
    inputs: Callable[[Any], Iterator[Specs]]  # for the model that was built, the fullest first
    most_weights: float = 40e6


def usual_inputs(
    model: Any, settings: Sequence[Mapping[str, Any]], recipes: Recipes, own: Exceptions
) -> Iterator[Specs]:
    """Those sets of the recipes that `forward` takes and that leave out nothing that it needs."""
    formals = inspect.signature(model.forward).parameters
    needed = {
        name
        for name, formal in formals.items()
        if formal.default is formal.empty and formal.kind == formal.POSITIONAL_OR_KEYWORD
    }
    sizes = {name: _size(size, settings) for name, size in recipes.sizes.items()}
    tried = []
    for specs in [own.inputs] if own.inputs else recipes.inputs:
        taken = {
            key.rstrip("?"): spec for key, spec in specs.items() if key[-1] != "?" or key[:-1] in formals
        }
        shapes = {
            name: [sizes.get(str(dim), dim) for dim in spec.shape or ()] for name, spec in taken.items()
        }
        fits = needed - own.keywords.keys() <= taken.keys() <= formals.keys() or own.inputs
        if fits and all(map(all, shapes.values())) and shapes not in tried:
            tried.append(shapes)
            yield {name: replace(spec, shape=tuple(shapes[name])) for name, spec in taken.items()}


def _size(size: Size, settings: Sequence[Mapping[str, Any]]) -> int:
    for value in (table.get(key) for key in size.keys for table in settings):
        number = value[size.item] if isinstance(value, list | tuple) and value else value
        if type(number) is int and number > 0:
            return number * size.times
    return size.default
