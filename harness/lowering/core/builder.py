"""The MLIR module under construction: its blocks, locations, types, constants and host integers."""

from __future__ import annotations

import functools
import gc
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from iree.compiler import ir

from harness.lowering.core.dims import Atom, Dim, Sym, bounds
from harness.lowering.core.dtypes import DType
from harness.lowering.errors import Malformed
from harness.lowering.profile import Profile

DYNAMIC = ir.ShapedType.get_dynamic_size()
_RESOURCE_BYTES = 4096  # larger constants are shared with MLIR, not copied into it
_RECURSION_LIMIT = 20_000  # expressions are walked recursively, and a polynomial is a deep one
# Loading all of IREE's dialects would take longer than lowering a small model.
_DIALECTS = ["arith", "cf", "complex", "func", "linalg", "math", "scf", "tensor"]
_PREDICATES = {"eq": 0, "ne": 1, "slt": 2}

T = TypeVar("T")

_current: ContextVar[Builder] = ContextVar("builder")


def current() -> Builder:
    return _current.get()


def workaround(name: str) -> bool:
    """Whether the target profile asks for this named workaround."""
    return current().profile.uses(name)


def per_module(function: Callable[..., T]) -> Callable[..., T]:
    """Remembers types and attributes, which are slow to make and belong to one module's context."""

    def remembering(*arguments: Any) -> T:
        made, key = _current.get().made, (function, arguments)
        if (value := made.get(key)) is None:
            value = made[key] = function(*arguments)
        return value

    return remembering


@dataclass(slots=True)
class Scope:
    """A block, with the values that are already computed in it or in a block around it."""

    builder: Builder
    block: ir.Block
    outer: Scope | None = None
    known: dict[Any, Any] = field(default_factory=dict)
    generation: int = 0  # the highest among its ops: see `Builder.generations`

    def create(
        self,
        name: str,
        operands: Sequence[ir.Value] = (),
        results: Sequence[ir.Type] = (),
        regions: Sequence[Scope] = (),
        **attributes: ir.Attribute,
    ) -> list[ir.Value]:
        operation = ir.Operation.create(
            name, results, operands, attributes, regions=len(regions), ip=ir.InsertionPoint(self.block)
        )
        for number, scope in enumerate(regions):
            scope.block.append_to(operation.regions[number])
        # Iterating over one of MLIR's lists ends in a C++ exception, which costs more than making the op.
        values = (
            [operation.result] if len(results) == 1 else [operation.results[n] for n in range(len(results))]
        )
        if regions or self.builder.generations:
            self._note_generation(name, operands, regions, values)
        return values

    def _note_generation(
        self, name: str, operands: Sequence[ir.Value], regions: Sequence[Scope], results: Sequence[ir.Value]
    ) -> None:
        known = self.builder.generations
        if name in ("scf.if", "scf.while") and any(isinstance(x.type, ir.RankedTensorType) for x in results):
            generation = len(known) + 1
        elif known:
            generation = max(
                [0, *(known.get(x, 0) for x in operands), *(scope.generation for scope in regions)]
            )
        else:
            return
        if generation:
            self.generation = max(self.generation, generation)
            known.update(dict.fromkeys(results, generation))

    def op(self, name: str, operands: Sequence[ir.Value], result: ir.Type, **attributes: Any) -> ir.Value:
        return self.create(name, operands, [result], **attributes)[0]

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        if (value := self.find(key)) is None:
            value = self.known[key] = make()
        return value

    def find(self, key: Any) -> Any:
        scope = self
        while (value := scope.known.get(key)) is None and scope.outer:
            scope = scope.outer
        return value

    def child(self) -> Scope:
        return Scope(self.builder, self.builder.new_block(), self)

    def argument(self, type_: ir.Type) -> ir.Value:
        return self.block.add_argument(type_, ir.Location.current)

    def constant(self, attribute: ir.Attribute) -> ir.Value:
        return self.once(attribute, lambda: self.op("arith.constant", [], attribute.type, value=attribute))

    def index(self, value: int) -> ir.Value:
        return self.constant(_index_attribute(value))

    def scalar(self, value: Any, dtype: DType) -> ir.Value:
        """A constant, given as a value of the storage type."""
        type_ = self.builder.element(dtype)
        if dtype.is_complex:
            parts = [self.scalar(part, dtype.real) for part in (value.real, value.imag)]
            return self.op("complex.create", parts, type_)
        if dtype.storage.is_float:
            return self.constant(ir.FloatAttr.get(type_, float(value)))
        half = 1 << dtype.storage.bits - 1
        return self.constant(ir.IntegerAttr.get(type_, (int(value) + half) % (2 * half) - half))

    def compare(self, predicate: str, a: ir.Value, b: ir.Value) -> ir.Value:
        flag = ir.IntegerType.get_signless(1)
        return self.op("arith.cmpi", [a, b], flag, predicate=i64_attribute(_PREDICATES[predicate]))

    def arith(self, name: str, *operands: ir.Value) -> ir.Value:
        return self.op(f"arith.{name}", operands, operands[-1].type)


@per_module
def _index_attribute(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IndexType.get(), max(-(2**63), min(value, 2**63 - 1)))


@per_module
def _element_type(dtype: DType) -> ir.Type:
    return ir.Type.parse(dtype.mlir)


@per_module
def _tensor_type(shape: Sequence[Dim], dtype: DType) -> ir.Type:
    return ir.RankedTensorType.get(static_sizes(shape), _element_type(dtype))


@per_module
def i64_attribute(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def segments(*groups: Sequence[Any]) -> ir.Attribute:
    return ir.DenseI32ArrayAttr.get([len(group) for group in groups])


def static_sizes(dims: Sequence[Dim]) -> list[int]:
    return [DYNAMIC if isinstance(dim, Sym) else dim for dim in dims]


class Builder:
    """Builds one function, `main`. Primitives find it through `current()`."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.context = ir.Context(load_on_create_dialects=_DIALECTS)
        self.context.enable_multithreading(False)
        self.made: dict[Any, Any] = {}  # see `per_module`
        self.weights: dict[ir.Attribute, np.ndarray] = {}  # the bytes behind each large constant
        self.draws = itertools.count()  # of random tensors
        # For each loop around the scope, how many steps it has taken.
        self.loops: list[Callable[[], Dim]] = []
        # For a value that depends on loops or branches, a number that rises with the last of them.
        self.generations: dict[ir.Value, int] = {}
        with self.context, ir.Location.name("main"):
            self.module = ir.Module.create()
            # A block is filled before the op that will own it can be made. Until then it waits here.
            self._scratch = ir.Operation.create(
                "builtin.module", regions=1, ip=ir.InsertionPoint(self.module.body)
            )
            self._blocks = self._scratch.regions[0].blocks
            self.scope = Scope(self, self.new_block())

    @contextmanager
    def active(self) -> Iterator[Builder]:
        token = _current.set(self)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        collecting = gc.isenabled()
        gc.disable()  # nearly all that is made stays in use, so each collection would walk it for nothing
        try:
            with self.context, ir.Location.name("main"), np.errstate(all="ignore"):
                yield self
        finally:
            if collecting:
                gc.enable()
            sys.setrecursionlimit(limit)
            _current.reset(token)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    def location(self, node: str, op: str) -> ir.Location:
        """A context in which new ops carry this source node."""
        return ir.Location.name(node, ir.Location.name(op))

    def new_block(self) -> ir.Block:
        return self._blocks.append()

    def finish(self, results: Sequence[ir.Value]) -> ir.Module:
        self.scope.create("func.return", results)
        type_ = ir.FunctionType.get([a.type for a in self.scope.block.arguments], [r.type for r in results])
        attributes = {"sym_name": ir.StringAttr.get("main"), "function_type": ir.TypeAttr.get(type_)}
        Scope(self, self.module.body).create("func.func", (), (), [self.scope], **attributes)
        self._scratch.erase()
        return self.module

    def element(self, dtype: DType) -> ir.Type:
        return _element_type(dtype)

    def tensor_type(self, shape: Sequence[Dim], dtype: DType) -> ir.Type:
        return _tensor_type(tuple(shape), dtype)

    def dense(self, array: np.ndarray, dtype: DType) -> ir.Value:
        """A tensor constant, given as an array of the storage type."""
        type_ = self.tensor_type(array.shape, dtype)
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if raw.nbytes < _RESOURCE_BYTES or dtype.bits == 1 or dtype.is_complex:
            attribute = ir.DenseElementsAttr.get(raw, type=self.element(dtype), shape=array.shape)
            return self.scope.op("arith.constant", [], type_, value=attribute)
        if raw.ctypes.data % array.itemsize:
            raw = raw.copy()
        attribute = ir.DenseResourceElementsAttr.get_from_buffer(
            raw, f"weight{len(self.weights) + 1}", type_, alignment=array.itemsize
        )
        self.weights[attribute] = raw
        return self.scope.op("arith.constant", [], type_, value=attribute)

    def empty(self, shape: Sequence[Dim], dtype: DType) -> ir.Value:
        type_ = self.tensor_type(shape, dtype)
        return self.scope.op("tensor.empty", self.dynamic(shape), type_)

    def dynamic(self, dims: Sequence[Dim]) -> list[ir.Value]:
        return [self.index(dim) for dim in dims if isinstance(dim, Sym)]

    def index(self, dim: Dim) -> ir.Value:
        """`dim` as a host value."""
        if not isinstance(dim, Sym):
            return self.scope.index(dim)
        return self.scope.once(dim, lambda: self._polynomial(dim))

    def flag(self, dim: Dim) -> ir.Value:
        return self.scope.compare("ne", self.index(dim), self.index(0))

    def require(self, condition: Dim, message: str) -> None:
        """Fails now if `condition` is known to be false, else when the module runs."""
        if condition == 0:
            raise Malformed(message)
        if isinstance(condition, Sym):
            self.scope.create("cf.assert", [self.flag(condition)], msg=ir.StringAttr.get(message))

    def _polynomial(self, dim: Sym) -> ir.Value:
        scope = self.scope
        terms = []
        for monomial, coefficient in dim.terms:
            factors = [scope.once(atom, functools.partial(self._atom, atom)) for atom in monomial]
            if coefficient != 1 or not factors:
                factors.append(scope.index(coefficient))
            terms.append(functools.reduce(functools.partial(scope.arith, "muli"), factors))
        return functools.reduce(functools.partial(scope.arith, "addi"), terms)

    def _atom(self, atom: Atom) -> ir.Value:
        if atom.op == "value":
            return atom.args[0]
        scope = self.scope
        args = [self.index(arg) for arg in atom.args]
        zero, one = scope.index(0), scope.index(1)
        match atom.op:
            case "same":
                return args[0]
            case "min" | "max":
                return scope.arith(f"{atom.op}si", *args)
            case "less" | "equal":
                return scope.arith(
                    "select", scope.compare("slt" if atom.op == "less" else "eq", *args), one, zero
                )
            case "select":
                return scope.arith("select", self.flag(atom.args[0]), *args[1:])
            case "broadcast":
                return functools.reduce(
                    lambda a, b: scope.arith("select", scope.compare("eq", a, one), b, a), args
                )
        # Both sides of a `select` are computed, so a division must survive the side that is not taken.
        dividend, divisor = args
        if isinstance(atom.args[1], Sym):
            divisor = scope.arith("select", scope.compare("eq", divisor, zero), one, divisor)
        unsigned = all(bounds(arg)[0] >= 0 for arg in atom.args)
        return scope.arith("divsi" if unsigned else "floordivsi", dividend, divisor)
