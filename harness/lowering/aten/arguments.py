"""Fits the arguments of a call to a rule, by the op's schema."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from harness.lowering.errors import Refuse

# These change no value, or are already told by the type of the result.
_OPTIONAL = frozenset(
    {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator", "requires_grad"}
)


def complete(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """All positional arguments of the schema, and all keyword-only ones."""
    positional, keywords = [], {}
    for position, formal in enumerate(op._schema.arguments):
        value = args[position] if position < len(args) else kwargs.get(formal.name, formal.default_value)
        if formal.N and isinstance(value, int | torch.SymInt):
            value = [value] * formal.N
        if formal.kwarg_only:
            keywords[formal.name] = value
        else:
            positional.append(value)
    return positional, keywords


@functools.cache
def parameters_of(function: Callable[..., Any]) -> frozenset[str]:
    """The names that a rule takes as keywords, with "**" if it takes all."""
    parameters = inspect.signature(function).parameters.values()
    return frozenset("**" if p.kind == p.VAR_KEYWORD else p.name for p in parameters)


def wanted_keywords(op: Any, function: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    names = parameters_of(function)
    if "**" in names:
        return dict(keywords)
    for formal in op._schema.arguments:
        dropped = formal.kwarg_only and formal.name not in names and formal.name not in _OPTIONAL
        if dropped and keywords[formal.name] != formal.default_value:
            raise Refuse(f"its rule does not take the argument `{formal.name}`")
    return {name: value for name, value in keywords.items() if name in names}
