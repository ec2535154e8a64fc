"""One node as it is being drawn. A recipe says only what the op's schema does not."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from onnx.defs import OpSchema

from harness.cases.generated.dice import in_turn
from harness.cases.generated.onnx import numbers
from harness.cases.generated.onnx.graph import Graph, Value
from harness.cases.generated.onnx.numbers import USUAL, Domain
from harness.cases.generated.onnx.oracle import Rejected
from harness.core.facets import Facet
from harness.formats.onnx import schemas

T = TypeVar("T")
Recipe: TypeAlias = Callable[["Draw"], list[Value]]
RECIPES: dict[str, Recipe] = {}
MAX_RANK = 5

_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 33)
_MOST_ELEMENTS = 240
# Values for the attributes that are real numbers, by name. Each is exact in 16 bits.
_REALS = {
    "alpha": (0.25, 0.5, 1.5, 2.0),
    "beta": (0.25, 0.5, 0.75, 2.0),
    "bias": (1.0, 2.0),
    "cubic_coeff_a": (-0.5,),
    "epsilon": (0.125, 0.5),
    "extrapolation_value": (7.0,),
    "gamma": (0.5, 2.0),
    "lambd": (1.0, 1.5),
    "momentum": (0.5,),
    "scale": (0.25, 0.75),
    "softcap": (2.0,),
    "spatial_scale": (0.5,),
}


def recipe(ops: str) -> Callable[[Recipe], Recipe]:
    """Registers a function for the ops named in `ops`."""

    def register(function: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


@dataclass(frozen=True)
class Aim:
    """What makes the draws of a single op go through all of its choices, and not at random."""

    seed: int
    turn: int  # how many draws of this op came before
    plain: bool  # no scalars and no empty tensors, on which a fault may not show
    untried: Callable[[str], bool]  # by a facet of this op


class Draw:
    """`first` is the operand to build on, in a graph. Without it, every operand is new."""

    def __init__(
        self, graph: Graph, op: str, dtype: str, first: Value | None = None, aim: Aim | None = None
    ) -> None:
        schema = schemas.schema_at(op, graph.opset)
        if schema is None:
            raise Rejected("not in this opset")
        self.graph, self.dice, self.op, self.schema = graph, graph.dice, op, schema
        self.dtype, self._first, self._aim = dtype, first, aim
        self._in_graph = first is not None
        self._plain = bool(aim and aim.plain)
        self._chosen: dict[str, Any] = {}
        self._main: Value | None = None

    def pick(self, name: str, options: Sequence[T]) -> T:
        """The same again for the same `name`."""
        if name not in self._chosen:
            if aim := self._aim:
                key = (aim.seed, self.op, name)
                self._chosen[name] = in_turn(
                    options, aim.turn, key, lambda value: aim.untried(Facet.ATTRIBUTE.of(f"{name}={value}"))
                )
            else:
                self._chosen[name] = self.dice.one_of(options)
        return self._chosen[name]

    def maybe(self, name: str) -> bool:
        return self.pick(f"with {name}", (True, False))

    def has(self, name: str) -> bool:
        """Whether this version of the op has such an attribute or input."""
        return name in self.schema.attributes or any(each.name == name for each in self.schema.inputs)

    def choice(self, name: str) -> Any:
        """Of a flag or a word. None if this version has no such attribute."""
        return self.pick(name, schemas.choices(self.schema, name)) if name in self.schema.attributes else None

    def type_of(self, parameter: int, among: Sequence[str] = ()) -> str:
        """A dtype for the input at this place, or for an output if it is negative."""
        formal = self.schema.inputs[parameter] if parameter >= 0 else self.schema.outputs[parameter]
        if formal.type_str == next(iter(schemas.typed_parameters(self.schema)), None):
            return self.dtype
        allowed = schemas.dtypes_of(formal)
        return self.pick(formal.type_str, [name for name in allowed if name in among] or allowed)

    def size(self, least: int = 1, most: int = 5) -> int:
        return self.dice.between(least, most)

    def sizes(self, count: int, least: int = 1, most: int = 5) -> list[int]:
        return [self.size(least, most) for _ in range(count)]

    def shape(self, least_rank: int = 0, most_rank: int = MAX_RANK) -> list[int]:
        ranks = range(max(least_rank, min(self._plain, most_rank)), most_rank + 1)
        rank = self.pick("rank", ranks if self._aim else [r for r in ranks if 1 < r < 5] or ranks)
        shape = [self.dice.one_of(_SIZES[self._plain :]) for _ in range(rank)]
        while math.prod(shape) > _MOST_ELEMENTS:
            shape[shape.index(max(shape))] = (max(shape) + 1) // 2
        if self._plain and rank and math.prod(shape) < 8:
            shape[-1] += 7
        if rank and self._aim and not self._plain and self.pick("empty", [True] + [False] * 7):
            shape[self.size(0, rank - 1)] = 0
        return shape

    def x(self, least_rank: int = 0, most_rank: int = MAX_RANK, domain: Domain = USUAL) -> Value:
        """The main operand."""
        if first := self._first:
            if not (least_rank <= first.rank <= most_rank and domain.holds(first.data)):
                raise Rejected("the operand does not fit")
            return self._take(first)
        return self._take(self._new(self.shape(least_rank, most_rank), domain, self.dtype, "input"))

    def first_if(self, fits: Callable[[Value], bool]) -> Value | None:
        return self._take(self._first) if self._first and fits(self._first) else None

    def x_of(self, shape: Sequence[int], domain: Domain = USUAL) -> Value:
        """The main operand of an op that few shapes fit. In a graph, it starts a new branch."""
        return self._take(self._new(shape, domain, self.dtype, "input"))

    def _take(self, value: Value) -> Value:
        value.may_vary, self._main = True, value
        return value

    def tensor(self, shape: Sequence[int], domain: Domain = USUAL, dtype: str = "") -> Value:
        """Another operand: a value of the graph that fits, a new input, or a constant."""
        dtype = dtype or self.dtype
        if self._in_graph and self.dice.chance(0.5):
            fitting = [
                x for x in self.graph.values if x.is_data and x.dtype == dtype and x.shape == tuple(shape)
            ]
            if fitting := [value for value in fitting if domain.holds(value.data)]:
                return self.dice.one_of(fitting)
        return self._new(shape, domain, dtype, "constant" if self.dice.chance(0.4) else "input")

    def optional(
        self, name: str, shape: Sequence[int], domain: Domain = USUAL, dtype: str = ""
    ) -> Value | None:
        return self.tensor(shape, domain, dtype) if self.maybe(name) else None

    def beside(
        self, shape: Sequence[int], domain: Domain = USUAL, dtype: str = "", *, grow: bool = True
    ) -> Value:
        """An operand that broadcasts with this shape, or without `grow` to it."""
        own = list(shape)
        if self.dice.chance(0.6):
            own = own[self.size(0, len(own)) if self.dice.chance(0.5) else 0 :]
            own = [1 if self.dice.chance(0.3) else self.size(2, 3) if n == 1 and grow else n for n in own]
            if grow and len(own) == len(shape) < MAX_RANK and not self._aim and self.dice.chance(0.2):
                own.insert(0, 2)
        value = self.tensor(own, domain, dtype)
        value.may_vary = True
        return value

    def _new(self, shape: Sequence[int], domain: Domain, dtype: str, origin: Any) -> Value:
        return self.graph.add(numbers.draw(self.dice, dtype, shape, domain), origin)

    def given(self, data: Any, dtype: str = "int64") -> Value:
        """Indices, sizes and the like. They are mostly constants."""
        origin: Any = "input" if self.dice.chance(0.05 if self._in_graph else 0.25) else "constant"
        return self.graph.add(numbers.typed(data, dtype), origin, is_data=False)

    def indices(self, shape: Sequence[int], limit: Any, *, signed: bool = True) -> np.ndarray:
        """Below `limit`, which may differ along the last axis. Some count from the end."""
        if not np.all(limit):
            raise Rejected("the operand does not fit")
        places = np.floor(self.dice.uniform(shape) * limit).astype(np.int64)
        return places - limit * (self.dice.uniform(shape) < 0.3 * (signed and self.graph.opset >= 11))

    def signed(self, axis: int, rank: int) -> int:
        return axis - rank if self.graph.opset >= 11 and self.dice.chance(0.4) else axis

    def axis(self, rank: int) -> int:
        """The attribute `axis`, from 0. It is written with either sign, or left at its default."""
        attribute = self.schema.attributes.get("axis")
        default = schemas.default_of(attribute) if attribute else None
        if (
            default is not None
            and -rank <= default < rank
            and self.pick("default axis", (True, False, False))
        ):
            self._chosen["axis"] = None
            return int(default % rank)
        if not rank:
            raise Rejected("the operand does not fit")
        axis = self.size(0, rank - 1)
        self._chosen["axis"] = self.signed(axis, rank)
        return axis

    def axes(self, rank: int) -> list[int]:
        return [self.signed(axis, rank) for axis in self.dice.some_of(range(rank))]

    def call(self, *operands: Value | None, outputs: int = 1, **named: Any) -> list[Value]:
        """Adds the node. What `named` holds is an attribute or an input, as this version has it.

        Flags, words and real numbers that it does not name are drawn here. None leaves one out.
        """
        inputs, places = list(operands), [each.name for each in self.schema.inputs]
        for name in [name for name in named if name in places and named[name] is not None]:
            place, value = places.index(name), named.pop(name)
            inputs += [None] * (place + 1 - len(inputs))
            inputs[place] = value if isinstance(value, Value) else self.given(value, self.type_of(place))
        names = sorted(self.schema.attributes)
        attributes = {name: named[name] if name in named else self._attribute(name) for name in names}
        attributes = {name: value for name, value in attributes.items() if value not in (None, [])}
        return self.graph.apply(self.op, inputs, outputs, self.dtype, **attributes)

    def _attribute(self, name: str) -> Any:
        attribute = self.schema.attributes[name]
        if schemas.choices(self.schema, name):
            value = self.choice(name)
            return None if value == schemas.default_of(attribute) and self.dice.chance(0.7) else value
        if name == "axis":
            if "axis" not in self._chosen and self._main:
                self.axis(self._main.rank)
            return self._chosen.get("axis")
        if attribute.type == OpSchema.AttrType.FLOAT and name in _REALS and self.maybe(name):
            whole = [value for value in _REALS[name] if value.is_integer()]
            return self.dice.one_of(_REALS[name] if "float" in self.dtype else whole or [None])
        return None
