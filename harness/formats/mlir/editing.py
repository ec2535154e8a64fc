"""Finding and changing operations through IREE's bindings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from iree.compiler import ir, passmanager

from harness.formats.mlir.mlir_files import NOTHING_ELIDED, new_context

Op: TypeAlias = Any  # an `ir.Operation`

FUNCTIONS = ("func.func", "util.func")
CALLS = ("func.call", "util.call")
_CONSTANTS = (".const", ".const_shape", ".literal", "onnx.Constant")


def editing_context() -> ir.Context:
    return new_context("arith", "cf", "func", "tensor")


def parse_text(text: str, context: ir.Context | None = None) -> Op:
    """A module op, by default in a context of its own."""
    return ir.Module.parse(text, context or editing_context()).operation


def printed(module: Op, **options: bool) -> str:
    return str(module.get_asm(**options, **NOTHING_ELIDED))


def run_passes(module: Op, pipeline: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({pipeline})", module.context).run(module)


def body(op: Op) -> Any:
    return op.regions[0].blocks[0]


def ops_in(block: Any) -> list[Op]:
    return [op.operation for op in block.operations]


def nested(op: Op) -> Iterator[Op]:
    """All that is inside an op, each before its own contents."""
    for region in op.regions:
        for block in region.blocks:
            for inner in ops_in(block):
                yield inner
                yield from nested(inner)


def functions(module: Op) -> dict[str, Op]:
    """The module's functions that have a body, by name."""
    members = ops_in(body(module))
    return {
        op.attributes["sym_name"].value: op
        for op in members
        if op.name in FUNCTIONS and len(op.regions[0].blocks)
    }


def producer(value: Any) -> Op | None:
    """The op that computes a value, or None for a block's argument."""
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def users(value: Any) -> list[Op]:
    return [use.owner.operation for use in value.uses]


def kind_of(op: Op) -> str:
    """Its name, or for a `torch.operator` that of the op which it stands for."""
    return str(op.attributes["name"].value if op.name == "torch.operator" else op.name)


def is_constant(op: Op) -> bool:
    return "constant" in op.name or kind_of(op).endswith(_CONSTANTS)


def is_terminator(op: Op) -> bool:
    return not op.results and op.name.endswith(("yield", "return", ".condition", ".in_parallel"))


def is_unused(op: Op) -> bool:
    return not any(users(result) for result in op.results)


def insert(before: Op, name: str, operands: Sequence[Any], types: Sequence[Any], **attributes: Any) -> Op:
    created = ir.Operation.create(
        name, list(types), list(operands), attributes, loc=before.location, ip=ir.InsertionPoint(before)
    )
    return created.operation


def constant(before: Op, attribute: str) -> Any:
    value = ir.Attribute.parse(attribute, before.context)
    return insert(before, "arith.constant", [], [value.type], value=value).result


def replace(op: Op, values: Sequence[Any]) -> None:
    """Erases an op, whose readers get these values."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def inline_block(op: Op, block: Any, arguments: Sequence[Any] = ()) -> None:
    """Puts one of an op's own blocks in its place."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *inner, terminator = ops_in(block)
    for each in inner:
        each.move_before(op)
    replace(op, list(terminator.operands))


def drop_attributes(op: Op, *names: str) -> None:
    for name in names:
        if name in op.attributes:
            del op.attributes[name]


def retype_function(function: Op) -> None:
    """Makes its declared type that of its arguments and of what it returns."""
    block = body(function)
    arguments, results = block.arguments, ops_in(block)[-1].operands
    declared = ir.FunctionType.get([a.type for a in arguments], [r.type for r in results], function.context)
    function.attributes["function_type"] = ir.TypeAttr.get(declared, function.context)
    drop_attributes(function, "arg_attrs", "res_attrs", "tied_operands")


def op_names(op: Op) -> list[str]:
    """Each kind of op inside, once. Not what merely holds or ends a body, nor constants and empty tensors."""
    kinds = (kind_of(each) for each in written_ops(op) if not (is_constant(each) or is_terminator(each)))
    return [name for name in dict.fromkeys(kinds) if name not in (*FUNCTIONS, "tensor.empty")]


def written_ops(op: Op) -> Iterator[Op]:
    """Like `nested`, without the bodies that named linalg ops imply."""
    if op.name.startswith("linalg.") and op.name not in ("linalg.generic", "linalg.map", "linalg.reduce"):
        return
    for region in op.regions:
        for block in region.blocks:
            for inner in ops_in(block):
                yield inner
                yield from written_ops(inner)
