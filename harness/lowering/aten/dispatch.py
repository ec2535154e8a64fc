"""Lowers ATen ops as they are called on fake tensors.

The graph and every decomposition simply run under this mode, so nothing is traced a second time.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass_type

from harness.lowering.aten import arguments, registry, variants
from harness.lowering.aten.memory import Cell, Link
from harness.lowering.aten.registry import Rule, aten
from harness.lowering.aten.tracker import Tracker
from harness.lowering.core.builder import current
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse

_SIZE_QUERIES = ("size", "stride", "numel", "storage_offset", "is_contiguous")
# These read no values, and are PyTorch's own business.
_QUERIES = frozenset(
    (
        *("prim.device", "prim.layout", "aten.dim", "aten.is_same_size", "aten._fused_sdp_choice"),
        *(f"aten.{prefix}{name}" for prefix in ("", "sym_") for name in _SIZE_QUERIES),
        *("aten.is_strides_like_format", "aten.is_non_overlapping_and_dense", "aten._assert_tensor_metadata"),
        *("aten.sym_constrain_range", "aten.sym_constrain_range_for_size", "aten._has_same_storage_numel"),
    )
)
_LIFTS = (aten.lift_fresh.default, aten.lift_fresh_copy.default, aten.lift.default)
_RANGES = (aten.arange, aten.range, aten.linspace, aten.logspace)  # these fill an `out` of any shape
_NEEDS_VALUES = (GuardOnDataDependentSymNode, DataDependentOutputException, DynamicOutputShapeException)
_MAX_RECURSION = 12  # some decompositions call their own op on a smaller problem


class NoLowering(Refuse):
    def __init__(self, op: Any) -> None:
        super().__init__(f"{op} has neither a rule nor a decomposition")
        self.op = op


class Lowering(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, tracker: Tracker, higher_order: Callable[[Any, Any, Any], Any]) -> None:
        super().__init__()
        self.tracker, self._higher_order = tracker, higher_order
        self._expanding: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the wrapper that hides a mode from Dynamo is slow, and Dynamo is never on here

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self:
                return self._higher_order(func, args, kwargs or {})
        if variants.op_name(func) in _QUERIES:
            return func(*args, **(kwargs or {}))
        if any(map(is_traceable_wrapper_subclass_type, types)):
            return NotImplemented  # the subclass goes first, and calls ops on the tensors in it
        try:
            return self._lower(func, args, kwargs or {})
        except _NEEDS_VALUES as error:
            raise Refuse(f"PyTorch needs a tensor's values to work out what {func} does") from error

    def _lower(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if op in _LIFTS:
            return self.tracker.adopt(self.tracker.read(args[0]), args[0])
        if op in variants.STRIDED:
            result = self._infer(op, args, kwargs)
            self.tracker.track(result, self.tracker.restrided(args[0], self.tracker.layout_of(result)))
            return result
        if op is aten._assert_scalar.default:
            current().require(self.tracker.ours(args[0]), args[1])
            return torch._check(args[0])
        if torch.Tag.inplace_view in op.tags:
            return self._relabel(op, args, kwargs)
        rule = variants.rule_for(op)
        if rule is not None and (result := self._apply(rule, op, args, kwargs)) is not NotImplemented:
            return result
        if function := registry.find_decomposition(op):
            return self._decompose(function, op, args, kwargs)
        if (plain := variants.plain_form(op)) and variants.how_lowered(plain) != "none":
            return self._write_result(plain, op, args, kwargs)
        if variants.is_composite(op):
            with self._inside(op):
                return op.decompose(*args, **kwargs)
        if function := variants.stock_decomposition(op):
            return self._decompose(function, op, args, kwargs)
        raise NoLowering(op)

    def _infer(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The op's fake results."""
        if op is aten.unique_consecutive.default and args[3:] and args[3] is not None:
            args = [*args[:3], args[3] % max(args[0].ndim, 1)]  # its fake kernel mistakes a negative axis
        result = op(*args, **kwargs)
        if not self._expanding:  # export has made the same assumptions, so they are the program's own
            self.tracker.symbols.take_guards()
        return result

    @contextmanager
    def _inside(self, op: Any) -> Iterator[None]:
        if self._expanding.count(op) > _MAX_RECURSION:
            raise NoLowering(op)
        self._expanding.append(op)
        try:
            with self:
                yield
        finally:
            self._expanding.pop()
        self.tracker.symbols.require_guards()

    def _apply(self, rule: Rule, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        tracker, in_place = self.tracker, variants.is_in_place(op)
        results = args[0] if in_place else self._infer(op, args, kwargs)
        positional, keywords = arguments.complete(op, args, kwargs)
        keywords = arguments.wanted_keywords(op, rule.function, keywords)
        first = next((x.dtype for x in pytree.tree_leaves(results) if isinstance(x, torch.Tensor)), None)
        if "result" in arguments.parameters_of(rule.function):
            keywords.setdefault("result", first)
        named = {name: tracker.ours(value) for name, value in keywords.items()}
        values = tracker.ours(positional)
        if rule.promote:
            values = [x.to(tracker.ours(first)) if isinstance(x, Tensor) else x for x in values]
        if not (in_place or self._expanding):
            # What the schema says is written is an output, even where this call leaves it as it is.
            for formal, given, value in zip(op._schema.arguments, positional, values, strict=False):
                if formal.is_write and isinstance(value, Tensor):
                    tracker.write(given, value)
        with self._writable(positional, values):
            outputs = rule.function(*values, **named)
        if outputs is NotImplemented:
            return NotImplemented
        if in_place:
            tracker.write(args[0], outputs)
            return args[0]

        def link(result: torch.Tensor, position: int | None) -> Link:
            def replay(base: Tensor) -> Tensor:
                output = rule.function(base, *values[1:], **named)
                return output if position is None else output[position]

            inverse = rule.inverse
            return Link(
                tracker.cell(args[0]),
                replay,
                inverse and (lambda x, new: inverse(x, new, *values[1:], **named)),
            )

        return self._bind(results, outputs, args, link)

    @contextmanager
    def _writable(self, given: list[Any], values: list[Any]) -> Iterator[None]:
        """Lets a rule `mutate` its arguments. Each becomes an object of its own, by which it is known."""
        values[:] = [copy.copy(x) if isinstance(x, Tensor) else x for x in values]

        def write(argument: Tensor, new: Tensor) -> None:
            position = next((i for i, x in enumerate(values) if x is argument), None)
            if position is None:
                raise TypeError("`mutate` takes an argument of the rule, as the rule got it")
            self.tracker.write(given[position], new)

        token = registry.writer.set(write)
        try:
            yield
        finally:
            registry.writer.reset(token)

    def _bind(
        self, results: Any, outputs: Any, args: Sequence[Any], link: Any = None, position: int | None = None
    ) -> Any:
        """Gives fake results their values."""
        if isinstance(results, list | tuple):
            outputs = [None] * len(results) if outputs is None else outputs
            pairs = enumerate(zip(results, outputs, strict=True))
            bound = [self._bind(result, output, args, link, i) for i, (result, output) in pairs]
            return bound if isinstance(results, list) else tuple(bound)
        if not isinstance(results, torch.Tensor):
            return self.tracker.number(outputs, results)
        if any(results is arg for arg in args):
            return results
        source = args[0] if args else None
        is_view = link and isinstance(source, torch.Tensor) and torch._C._is_alias_of(results, source)
        value = self.tracker.conformed(outputs, results)
        self.tracker.track(results, Cell(value, link(results, position) if is_view else None))
        return results

    def _decompose(
        self, function: Callable[..., Any], op: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        with self._inside(op):
            outputs = function(*args, **kwargs)
        if outputs is NotImplemented:
            raise NoLowering(op)
        if not op._schema.returns:
            return None
        if any(formal.alias_info for formal in op._schema.returns) or function in registry.OWN_TYPES:
            return outputs
        # A decomposition may give other strides than the op, or one of its arguments where the op copies.
        return self._bind(self._infer(op, args, kwargs), self.tracker.ours(outputs), args)

    def _write_result(self, plain: Any, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """An in-place or `out=` op, as its plain form and a write."""
        names = [formal.name for formal in op._schema.arguments if formal.is_out]
        targets = [kwargs[name] for name in names] or [args[0]]
        options = {key: value for key, value in kwargs.items() if key not in names}
        if variants.computes_in_type_of_out(plain, op) and options.get("dtype") is None:
            options["dtype"] = targets[0].dtype
        results = self._lower(plain, args, options)
        for target, result in zip(pytree.tree_leaves(targets), pytree.tree_leaves(results), strict=False):
            value = self.tracker.read(result)
            if names and target.shape != result.shape:
                if op.overloadpacket in _RANGES and target.numel() == result.numel():
                    value = value.reshape(self.tracker.read(target).shape)
                else:
                    self._relabel(aten.resize_.default, (target, result.shape), {})
            self.tracker.write(target, value)
        return None if not op._schema.returns else targets[0] if len(targets) == 1 else tuple(targets)

    def _relabel(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> torch.Tensor:
        """An op such as `transpose_`, after which its argument is another view of the same storage."""
        tracker, tensor = self.tracker, args[0]
        if op.overloadpacket is aten.detach_:
            return tensor
        if op.overloadpacket is aten.set_ and not (args[1:] and isinstance(args[1], torch.Tensor)):
            raise Refuse("a tensor can be set only to another tensor")
        if op.overloadpacket in (aten.resize_, aten.resize_as_, aten.set_):
            op(*args, **kwargs)
            source = args[1] if op.overloadpacket is aten.set_ else tensor
            cell = tracker.restrided(source, tracker.layout_of(tensor))
            if op.overloadpacket is not aten.set_ and not tracker.fits_storage(tensor):
                cell = Cell(cell.read())  # it may have moved to a larger storage
        else:
            cell = tracker.cell(self._lower(variants.plain_form(op), args, kwargs))
            op(*args, **kwargs)
        tracker.track(tensor, cell)
        return tensor
