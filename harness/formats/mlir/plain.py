"""Rewrites IREE's own ops as upstream ones, which MLIR's ExecutionEngine can be given."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any

from iree.compiler import ir

from harness.formats.mlir import editing
from harness.formats.mlir.editing import Op, body, constant, insert, nested, ops_in, replace

# Ops that only IREE's passes can expand, by the start of their names. The passes run in this order.
_EXPANDED_BY_IREE = {
    "chlo.": "func.func(chlo-legalize-to-stablehlo)",
    "linalg.softmax": "func.func(iree-codegen-decompose-softmax)",
    "linalg.pack": "func.func(iree-codegen-decompose-pack-unpack-ops)",
    "linalg.unpack": "func.func(iree-codegen-decompose-pack-unpack-ops)",
    "iree_linalg_ext.attention": "func.func(iree-linalg-ext-convert-attention-to-online-attention,"
    "iree-linalg-ext-decompose-attention)",
    "iree_linalg_ext.": "convert-elementwise-to-linalg,one-shot-bufferize{bufferize-function-boundaries"
    " allow-return-allocs-from-loops copy-before-write"
    " function-boundary-type-conversion=identity-layout-map},func.func(iree-linalg-ext-to-loops)",
}


def expanded_by_iree(ops: Collection[str]) -> list[str]:
    found = (start for start in _EXPANDED_BY_IREE if any(op.startswith(start) for op in ops))
    return list(dict.fromkeys(s if s.startswith("linalg.") else s.partition(".")[0] for s in found))


def plain_texts(text: str) -> list[str]:
    """The module in the generic and in the custom form. Raises MLIRError.

    The ExecutionEngine comes from another revision of MLIR, in which either form may differ for some op.
    """
    module = editing.parse_text(text)
    for function in editing.functions(module).values():
        without_abi(function)
        _without_mutation(function)
    _inline_globals(module)
    for op in reversed(list(nested(module))):
        if op.name in _REWRITES:
            _REWRITES[op.name](op)
    for start, passes in _EXPANDED_BY_IREE.items():
        if any(op.name.startswith(start) for op in nested(module)):
            editing.run_passes(module, passes)
    for op in (module, *editing.functions(module).values()):
        own = [name for name in op.attributes if name.startswith(("iree.", "hal.", "stream.", "util."))]
        editing.drop_attributes(op, *own, "arg_attrs", "res_attrs")
    forms = (True, False)
    return [editing.printed(module, print_generic_op_form=form, enable_debug_info=True) for form in forms]


def without_abi(function: Op) -> None:
    """Has a function that IREE has already wrapped take and give tensors again, and not buffer views."""
    block, changed = body(function), False
    for argument in block.arguments:
        readers = editing.users(argument)
        imports = [op for op in readers if op.name == "hal.tensor.import"]
        if imports and all(op.name in ("hal.tensor.import", "hal.buffer_view.dim") for op in readers):
            argument.set_type(imports[0].result.type)
            for op in readers:
                replace(op, [argument if op.name == "hal.tensor.import" else _size_of(argument, op)])
            changed = True
    for op in ops_in(block):
        if op.name == "hal.tensor.export" and all(map(editing.is_terminator, editing.users(op.result))):
            replace(op, [op.operands[0]])
            changed = True
    if changed:
        editing.retype_function(function)
        editing.drop_attributes(function, "iree.abi.stub", "iree.reflection")


def _size_of(tensor: Any, query: Op) -> Any:
    axis = constant(query, f"{query.attributes['index'].value} : index")
    return insert(query, "tensor.dim", [tensor, axis], [axis.type]).result


def _without_mutation(function: Op) -> None:
    """An argument that a torch program overwrites becomes a value, as iree-turbine exports such programs."""
    block, read, write = body(function), "torch.copy.to_vtensor", "torch.overwrite.tensor.contents"
    for argument in block.arguments:
        uses = [op for op in ops_in(block) if op.name in (read, write) and argument in list(op.operands)]
        if str(argument.type).startswith("!torch.tensor<") and len(uses) == len(editing.users(argument)):
            argument.set_type(ir.Type.parse(str(argument.type).replace(".", ".v", 1), function.context))
            current = argument
            for op in uses:
                current = op.operands[0] if op.name == write else current
                replace(op, [current] if op.name == read else [])
            editing.retype_function(function)


def _inline_globals(module: Op) -> None:
    """Turns globals that have a value, and are only ever loaded, into constants."""
    accesses: dict[str, list[Op]] = {}
    for op in nested(module):
        if op.name.startswith("util.global.") and "global" in op.attributes:
            accesses.setdefault(op.attributes["global"].value, []).append(op)
    for op in ops_in(body(module)):
        if op.name == "util.global" and "initial_value" in op.attributes:
            uses = accesses.get(op.attributes["sym_name"].value, [])
            if all(use.name == "util.global.load" for use in uses):
                for use in uses:
                    _as_constant(use, op.attributes["initial_value"])
                op.erase()


def _as_constant(op: Op, value: Any = None) -> None:
    value = op.attributes["value"] if value is None else value
    result = insert(op, "arith.constant", [], [value.type], value=value).result
    if result.type != op.result.type:
        result = insert(op, "tensor.cast", [result], [op.result.type]).result
    replace(op, [result])


def _function(op: Op) -> None:
    kept = ("sym_name", "function_type", "sym_visibility")
    attributes = {name: op.attributes[name] for name in kept if name in op.attributes}
    new = ir.Operation.create("func.func", [], [], attributes, None, 1, op.location, ir.InsertionPoint(op))
    for block in list(op.regions[0].blocks):
        block.append_to(new.regions[0])
    op.erase()


def _renamed(name: str, *attributes: str) -> Callable[[Op], None]:
    def rewrite(op: Op) -> None:
        kept = {attribute: op.attributes[attribute] for attribute in attributes}
        replace(op, insert(op, name, op.operands, [result.type for result in op.results], **kept).results)

    return rewrite


def _identity(op: Op) -> None:
    replace(op, list(op.operands)[: len(op.results)])


def _assumption(op: Op) -> None:
    """Turns an assumption into an assertion, since IREE may do anything with inputs that break it."""
    for value, rows in zip(op.operands, op.attributes["assumptions"], strict=True):
        facts = re.findall(r"(umin|umax|udiv) = (\d+)", str(rows)) if len(rows) == 1 else []
        for kind, number in facts:
            left, right = value, constant(op, f"{min(int(number), 2**63 - 1)} : {value.type}")
            if kind == "udiv":
                left = insert(op, "arith.remui", [value, right], [value.type]).result
                right = constant(op, f"0 : {value.type}")
            predicate = ir.Attribute.parse(str({"udiv": 0, "umax": 7, "umin": 9}[kind]), op.context)
            truth = ir.IntegerType.get_signless(1, op.context)
            holds = insert(op, "arith.cmpi", [left, right], [truth], predicate=predicate).result
            message = ir.StringAttr.get(f"util.assume.int: {kind} = {number}", op.context)
            insert(op, "cf.assert", [holds], [], msg=message)
    _identity(op)


def _reshape(op: Op) -> None:
    result = op.result.type
    dynamic = list(op.operands)[len(op.operands) - sum(size < 0 for size in result.shape) :]
    sizes = [dynamic.pop(0) if size < 0 else constant(op, f"{size} : index") for size in result.shape]
    shape_type = ir.Type.parse(f"tensor<{len(sizes)}xindex>", op.context)
    shape = insert(op, "tensor.from_elements" if sizes else "tensor.empty", sizes, [shape_type]).result
    replace(op, insert(op, "tensor.reshape", [op.operands[0], shape], [result]).results)


_REWRITES: dict[str, Callable[[Op], None]] = {
    "util.func": _function,
    "util.call": _renamed("func.call", "callee"),
    "util.return": _renamed("func.return"),
    "util.optimization_barrier": _identity,
    "util.assume.int": _assumption,
    "util.unfoldable_constant": _as_constant,
    "flow.tensor.constant": _as_constant,
    "flow.tensor.dynamic_constant": _as_constant,
    "flow.tensor.clone": _identity,
    "flow.tensor.tie_shape": _identity,
    "flow.tensor.empty": _renamed("tensor.empty"),
    "flow.tensor.splat": _renamed("tensor.splat"),
    "flow.tensor.reshape": _reshape,
    "flow.dispatch.region": lambda op: editing.inline_block(op, body(op)),
    "iree_tensor_ext.compute_barrier.start": _identity,
    "iree_tensor_ext.compute_barrier.end": _identity,
}
