"""Getting at the ops in bodies: taking some out, or moving them up into the entry function."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from iree.compiler import ir

from harness.formats.mlir import editing
from harness.formats.mlir.cutting.program import Program, name_of
from harness.formats.mlir.editing import Op, body, nested, ops_in

# Elsewhere a body is a comparator or a combiner, and a simpler one would make the result depend on order.
_THINNED = ("linalg.generic", "linalg.map", "tensor.generate", "flow.dispatch.region", "scf.")
_FLOAT = re.compile(r"b?f\d+>?$")
_NUMBER = re.compile(r"(b?f\d+)|i\d+|index")

# For each region of an op that can stand in its place: its number, and what its arguments become.
_REGIONS: dict[str, Callable[[Op], list[tuple[int, list[Any]]]]] = {
    "scf.if": lambda op: [(0, []), (1, [])],
    "scf.for": lambda op: [(0, [op.operands[0], *list(op.operands)[3:]])],
    "scf.while": lambda op: [(1, list(op.operands))],
    "flow.dispatch.region": lambda op: [(0, [])],
    "stablehlo.if": lambda op: [(0, []), (1, [])],
    "stablehlo.case": lambda op: [(number, []) for number in range(len(op.regions))],
    "stablehlo.while": lambda op: [(1, list(op.operands))],
    "torch.prim.If": lambda op: [(0, []), (1, [])],
}


def opened(program: Program) -> Iterator[tuple[str, Program | None]]:
    """The same program, or a part of it, with more of its ops in the entry function."""
    if any(op.name in editing.CALLS for op in nested(program.function)):
        yield "calls inlined", program.after_passes("inline{default-pipeline=},symbol-dce")
    for position, op in enumerate(program.ops):
        for choice in range(len(_REGIONS[op.name](op))) if op.name in _REGIONS else ():
            yield f"a body of {op.name}", _with_region_inlined(program.copy(), position, choice)
    if any(op.name == "linalg.generic" and len(editing.op_names(op)) > 1 for op in program.ops):
        passes = f"{program.function.name}(iree-codegen-decompose-linalg-generic)"
        yield "one op to a body", program.after_passes(passes)


def _with_region_inlined(program: Program, position: int, choice: int) -> Program | None:
    op = program.ops[position]
    number, arguments = _REGIONS[op.name](op)[choice]
    blocks = list(op.regions[number].blocks)
    if len(blocks) != 1 or _types(blocks[0].arguments) != _types(arguments):
        return None
    if _types(ops_in(blocks[0])[-1].operands) != _types(op.results):
        return None
    editing.inline_block(op, blocks[0], arguments)
    return program.prune(program.effects())


def _types(values: Any) -> list[Any]:
    return [value.type for value in values]


def removable(program: Program) -> dict[str, Op]:
    """The ops in bodies without which the result is still well defined."""
    return {name_of(inner): inner for op in program.ops for inner in _removable_in(op, in_loop=False)}


def _removable_in(op: Op, *, in_loop: bool) -> Iterator[Op]:
    if not op.name.startswith(_THINNED) or op.name in ("scf.reduce", "scf.forall.in_parallel"):
        return
    in_loop = in_loop or op.name == "scf.while"  # whose integers may be what ends it
    for block in (block for region in op.regions for block in region.blocks):
        running = set(list(block.arguments)[-len(op.results) :]) if op.name == "linalg.generic" else set()
        for inner in ops_in(block)[:-1]:
            if any(value in running for each in (inner, *nested(inner)) for value in each.operands):
                running.update(inner.results)
                continue
            yield from _removable_in(inner, in_loop=in_loop)
            floats = all(_FLOAT.search(str(result.type)) for result in inner.results)
            replaceable = all(_stand_in(inner, r) or _NUMBER.fullmatch(str(r.type)) for r in inner.results)
            if replaceable and (floats or not in_loop) and not editing.is_constant(inner):
                yield inner


def _stand_in(op: Op, result: Any) -> list[Any]:
    """An operand of the result's type, if there is one that has a value. Constants come last."""
    makers = ((value, editing.producer(value)) for value in op.operands if value.type == result.type)
    usable = [(value, maker) for value, maker in makers if maker is None or maker.name != "tensor.empty"]
    usable.sort(key=lambda pair: pair[1] is not None and editing.is_constant(pair[1]))
    return [value for value, _ in usable[:1]]


def thinned(program: Program, names: Collection[str]) -> Program:
    """Replaces each named op by one of its operands, or else by the constant 1."""
    for name, op in removable(program).items():  # inner ones come first
        if name in names:
            editing.replace(op, [(_stand_in(op, result) or [_one(op, result)])[0] for result in op.results])
    for outer in program.ops:
        for op in reversed(list(editing.written_ops(outer))):
            if op.results and editing.is_unused(op):
                op.erase()
    tidied = program.prune(program.effects()).copy()
    for op in tidied.ops:
        if op.name == "linalg.generic":
            _drop_unread_inputs(op)
    return tidied.prune(tidied.effects()) if tidied.is_valid() else program


def _one(before: Op, like: Any) -> Any:
    return editing.constant(before, f"{'1.0' if _FLOAT.match(str(like.type)) else '1'} : {like.type}")


def _drop_unread_inputs(op: Op) -> None:
    block, inputs = body(op), len(op.operands) - len(op.results)
    kept = [n for n, argument in enumerate(block.arguments) if n >= inputs or editing.users(argument)]
    if len(kept) == len(op.operands):
        return
    attributes = {name: op.attributes[name] for name in op.attributes}
    attributes["indexing_maps"] = ir.ArrayAttr.get([attributes["indexing_maps"][n] for n in kept], op.context)
    segments = [len(kept) - len(op.results), len(op.results)]
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(segments, op.context)
    operands, place = [op.operands[n] for n in kept], ir.InsertionPoint(op)
    new = ir.Operation.create(op.name, _types(op.results), operands, attributes, None, 1, op.location, place)
    for number in reversed(range(inputs)):
        if number not in kept:
            block.erase_argument(number)
    block.append_to(new.regions[0])
    editing.replace(op, new.results)
