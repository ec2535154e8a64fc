"""The table of ONNX rules.

A rule's signature is its op's schema. Inputs are positional, and None where left out. Attributes are
keyword-only and in snake case (`transA` is `trans_a`): numbers, strings and lists as in Python, a tensor as a
`Tensor`, a graph as a `Subgraph`. A rule that names `node` also gets a `Node`. It returns one value or a
sequence of them; None stands for an output that the node does not ask for. An attribute that a rule does not
name is refused, never ignored.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from harness.lowering.errors import Malformed, NeedsShapes, Refuse

F = TypeVar("F", bound=Callable[..., Any])

LATEST = 1_000_000  # `range(13, LATEST)` is every opset from 13 on
_BUILT_IN = "harness.lowering.onnx.rules"


@dataclass(frozen=True)
class Node:
    """What a rule may need to know about its node beside inputs and attributes."""

    name: str
    opset: int
    outputs: Sequence[str]  # empty where an optional output is left out
    declared_ranks: Sequence[int | None]
    # What a rule takes for granted about its result's shape. The inputs' shapes may prove it wrong.
    assumptions: list[str] = field(default_factory=list)

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def declared_rank(self, output: int = 0) -> int:
        rank = self.declared_ranks[output]
        if rank is None:
            raise NeedsShapes(
                "the rank of the result is known only at run time: declare it in the graph's value_info"
            )
        self.assumptions.append("its result does not have the declared rank")
        return rank


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    opsets: range
    _valid_forms: set[tuple[object, ...]] = field(default_factory=set, compare=False)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def _real_defaults(self) -> dict[str, Any]:
        """An attribute is a float32 and so is its default, which shows on float64 operands."""
        return {
            name: float(np.float32(parameter.default))
            for name, parameter in self._signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY and isinstance(parameter.default, float)
        }

    def __call__(self, inputs: Sequence[Any], attributes: Mapping[str, Any], node: Node) -> Any:
        keywords: dict[str, Any] = self._real_defaults.copy()
        if "node" in self._signature.parameters:
            keywords["node"] = node
        for name, value in attributes.items():
            keywords[_snake_case(name)] = value
        if (form := (*[x is None for x in inputs], *attributes)) not in self._valid_forms:
            self._check(inputs, attributes, keywords)
            self._valid_forms.add(form)
        return self.function(*inputs, **keywords)

    def _check(self, inputs: Sequence[Any], attributes: Mapping[str, Any], keywords: dict[str, Any]) -> None:
        parameters = self._signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for name in attributes:
            if _snake_case(name) not in parameters and not takes_any:
                raise Refuse(f"the attribute {name!r} is not supported")
        try:
            bound = self._signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise Malformed(f"its inputs and attributes do not fit the op: {error}") from None
        for name, value in bound.arguments.items():
            parameter = parameters[name]
            if (
                value is None
                and parameter.default is parameter.empty
                and "None" not in str(parameter.annotation)
            ):
                raise Malformed(f"the input {name!r} is required")


_RULES: dict[tuple[str, str], list[Rule]] = {}


def rule(*ops: str, domain: str = "", opsets: range = range(1, LATEST)) -> Callable[[F], F]:
    """Registers a rule for these ops in these opsets of their domain. A user's wins over a built-in one."""

    def register(function: F) -> F:
        built_in = getattr(function, "func", function).__module__.startswith("harness.lowering.")
        for op in ops:
            rules = _RULES.setdefault((domain, op), [])
            rules.insert(len(rules) if built_in else 0, Rule(function, opsets))
        return function

    return register


def find_rule(domain: str, op: str, opset: int) -> Rule | None:
    _load_built_in_rules()
    return next((entry for entry in _RULES.get((domain, op), ()) if opset in entry.opsets), None)


@functools.cache
def _load_built_in_rules() -> None:
    for module in pkgutil.iter_modules(importlib.import_module(_BUILT_IN).__path__):
        importlib.import_module(f"{_BUILT_IN}.{module.name}")


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
