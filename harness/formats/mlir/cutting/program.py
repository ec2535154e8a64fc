"""A module's entry function with a lasting name for each op and value, and the edits that cutting needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from iree.compiler import ir

from harness.core.graph import Graph, Node
from harness.core.isolation import ChildLost, in_child
from harness.formats.mlir import editing
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.editing import Op, body, nested, ops_in
from harness.formats.mlir.signature import Signature, signature_of

_TAG = "harness.name"  # an attribute, so that it outlives copying; no compiler ever sees it
_NAMED_LOCATION = re.compile(r'"(?:[()]|\]|,| at )')
_PREPARING = ("linalg.fill", "tensor.cast")


def name_of(op: Op) -> str:
    return str(op.attributes[_TAG].value)


class Program:
    """A module whose ops and values have lasting names. Edits change it in place, so `copy` it first."""

    def __init__(self, module: Op, entry: str, arguments: Sequence[str] = ()) -> None:
        self.module, self.entry = module, entry
        self.function = editing.functions(module)[entry]
        self.block = body(self.function)
        self.arguments = list(arguments) or [f"arg{n}" for n in range(len(self.block.arguments))]

    def copy(self) -> Program:
        return Program(self.module.clone(False).operation, self.entry, self.arguments)

    @property
    def ops(self) -> list[Op]:
        return ops_in(self.block)[:-1]

    @property
    def results(self) -> list[Any]:
        return list(ops_in(self.block)[-1].operands)

    @property
    def signature(self) -> Signature:
        return signature_of(self.module, self.entry)

    def name_new_ops(self) -> Program:
        """Names each op that has no name yet after the line on which it stood."""
        ops = list(nested(self.function))
        taken = {*self.arguments, *(name_of(op) for op in ops if _TAG in op.attributes)}
        seen: set[str] = set()
        for number, op in enumerate(ops):
            if _TAG not in op.attributes or name_of(op) in seen:
                line = re.match(r'loc\("-":(\d+)', str(op.location))
                name = f"line{line[1]}" if line else f"op{number}"
                while name in taken:
                    name = f"{name}.{number}"
                taken.add(name)
                op.attributes[_TAG] = ir.StringAttr.get(name, op.context)
            seen.add(name_of(op))
        return self

    def values(self) -> dict[str, Any]:
        named = dict(zip(self.arguments, self.block.arguments, strict=True))
        for op in self.ops:
            several = len(op.results) > 1
            named |= {name_of(op) + (f"#{n}" if several else ""): value for n, value in enumerate(op.results)}
        return named

    def graph(self) -> Graph:
        """The data flow.

        An op that cannot be cut out is not a node: its readers read its operands instead.
        """
        names = {value: name for name, value in self.values().items()}
        behind: dict[Any, tuple[str, ...]] = {}
        nodes = []
        for op in self.ops:
            operands = (value for each in (op, *nested(op)) for value in each.operands if value in names)
            reads = tuple(dict.fromkeys(name for x in operands for name in behind.get(x, (names[x],))))
            if _goes_with_its_readers(op):
                behind |= dict.fromkeys(op.results, reads)
                continue
            inside = (
                x for x in editing.written_ops(op) if not (editing.is_constant(x) or editing.is_terminator(x))
            )
            inner = tuple((name_of(each), editing.kind_of(each)) for each in inside)
            writes = tuple(names[result] for result in op.results)
            nodes.append(Node(name_of(op), editing.kind_of(op), reads, writes, _is_helper(op), inner))
        return Graph(nodes, [names[value] for value in self.results])

    def text(self, *, located: bool) -> str:
        """With `located`, diagnostics name each op: as its location does, or else as it is named here."""
        module = self.module.clone(False).operation
        for op in nested(module):
            if located and not _NAMED_LOCATION.search(str(op.location)):
                name = name_of(op) if _TAG in op.attributes else op.name
                op.location = ir.Location.name(name, context=op.context)
            editing.drop_attributes(op, _TAG)
        return editing.printed(module, enable_debug_info=located)

    def names_its_ops(self) -> bool:
        """Whether it came with named locations, which a failure's signature may hold."""
        return any(_NAMED_LOCATION.search(str(op.location)) for op in self.ops)

    def is_valid(self) -> bool:
        try:
            return bool(self.module.verify())
        except ir.MLIRError:
            return False

    def after_passes(self, pipeline: str) -> Program | None:
        """The program after a pass pipeline.

        Run in a child, since a pass may crash on the very IR that is being reduced.
        """
        try:
            text = in_child(partial(_transformed, self._generic_text(), pipeline))
            return Program(editing.parse_text(text), self.entry, self.arguments).name_new_ops()
        except (ChildLost, RuntimeError, ValueError, ir.MLIRError):
            return None

    def _generic_text(self) -> str:
        return editing.printed(self.module, print_generic_op_form=True, enable_debug_info=True)

    def feed(self, name: str, value: Any) -> None:
        """Replaces a value by a new argument of the function."""
        value.replace_all_uses_with(self.block.add_argument(value.type, self.function.location))
        self.arguments.append(name)

    def give(self, values: Sequence[Any]) -> None:
        last = ops_in(self.block)[-1]
        editing.insert(last, last.name, values, [])
        last.erase()

    def prune(self, keep: Collection[str] = ()) -> Program:
        """Erases the ops and the arguments that nothing reads, but for the ops named in `keep`."""
        for op in reversed(self.name_new_ops().ops):
            if name_of(op) not in keep and editing.is_unused(op):
                op.erase()
        for number in reversed(range(len(self.arguments))):
            if not editing.users(self.block.arguments[number]):
                self.block.erase_argument(number)
                del self.arguments[number]
        editing.retype_function(self.function)
        self._prune_symbols()
        return self

    def effects(self) -> list[str]:
        """The ops that are there for what they do, and not for a result."""
        return [name_of(op) for op in self.name_new_ops().ops if not op.results]

    def _prune_symbols(self) -> None:
        members = [op for op in ops_in(body(self.module)) if op != self.function]
        unused = {op.attributes["sym_name"].value: op for op in members if "sym_name" in op.attributes}
        waiting = [self.function, *(op for op in members if "sym_name" not in op.attributes)]
        while unused and waiting:
            user = waiting.pop()
            attributes = (op.attributes[key] for op in (user, *nested(user)) for key in _symbol_keys(op))
            named = (
                name.strip('"')
                for each in attributes
                for name in re.findall(r'@("[^"]*"|[\w$.-]+)', str(each))
            )
            waiting += [unused.pop(name) for name in named if name in unused]
        for op in unused.values():
            op.erase()


def _symbol_keys(op: Op) -> list[str]:
    """Those that may refer to a symbol, which leaves out the large ones."""
    return [key for key in op.attributes if key not in ("value", "values", "initial_value", "indexing_maps")]


def _transformed(text: str, pipeline: str) -> str:
    editing.run_passes(module := editing.parse_text(text), pipeline)
    return editing.printed(module, print_generic_op_form=True, enable_debug_info=True)


def is_weight(op: Op) -> bool:
    return not op.operands and len(op.results) == 1 and (editing.is_constant(op) or "global" in op.name)


def _goes_with_its_readers(op: Op) -> bool:
    """Constants and empty tensors, and whatever gives a value that cannot be an argument."""
    types = [str(result.type) for result in op.results]
    unpassable = (not value_type(text) or text.startswith("!torch.") != ("vtensor" in text) for text in types)
    return is_weight(op) or op.name.endswith("tensor.empty") or any(unpassable)


def _is_helper(op: Op) -> bool:
    """Whether an op gives a size, a number or the start of a sum, and so belongs with its reader."""
    numbers = bool(op.results) and all("tensor" not in str(result.type) for result in op.results)
    return (numbers and not op.regions) or op.name in _PREPARING
