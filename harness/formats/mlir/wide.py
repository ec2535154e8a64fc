"""Rewrites a module to compute in float64, exactly or rounding at random. See `harness.core.rounding`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import ml_dtypes
from torch_mlir import ir

from harness.core.dtypes import DTYPES
from harness.formats.mlir.to_llvm import all_ops, run_passes

_NARROW = re.compile(r"(?<!complex<)(?:bf16|f16|f32)(?!\w)")
# Their meaning depends on their types, or they hold numbers of those.
_AS_DECLARED = re.compile(r"constant|bitcast|global|^complex\.|^llvm\.|scaling")
_CASTS = ("arith.extf", "arith.truncf")
_ONLY_MOVES = re.compile(r"^(?:tensor|func|scf)\.|^linalg\.(?:generic|yield)")
_SCALAR_OPS = ("convert-elementwise-to-linalg", "func.func(linalg-generalize-named-ops)")

# Which way a number is rounded depends on its bits and on the draw, so equal numbers stay equal.
_ROUNDING = """
func.func private @harness.round.{type}(%x: f64) -> f64 {{
  %memory = memref.get_global @harness.draw : memref<i64>
  %draw = memref.load %memory[] : memref<i64>
  %zero = arith.constant 0 : i64
  %odd = arith.constant 0x9E3779B97F4A7C15 : i64
  %shift = arith.constant 32 : i64
  %bits = arith.bitcast %x : f64 to i64
  %seed = arith.muli %draw, %odd : i64
  %h0 = arith.addi %bits, %seed : i64
  %s0 = arith.shrui %h0, %shift : i64
  %x0 = arith.xori %h0, %s0 : i64
  %h1 = arith.muli %x0, %odd : i64
  %s1 = arith.shrui %h1, %shift : i64
  %x1 = arith.xori %h1, %s1 : i64
  %h2 = arith.muli %x1, %odd : i64
  %s2 = arith.shrsi %h2, %shift : i64
  %whole = arith.sitofp %s2 : i64 to f64
  %unit = arith.constant 2.328e-10 : f64
  %dither = arith.mulf %whole, %unit : f64
  %mask = arith.constant 0x7FF0000000000000 : i64
  %exponent = arith.andi %bits, %mask : i64
  %binade = arith.bitcast %exponent : i64 to f64
  %tiny = arith.constant {tiny:.17e} : f64
  %epsilon = arith.constant {epsilon:.17e} : f64
  %subnormal = arith.cmpf olt, %binade, %tiny : f64
  %scale = arith.select %subnormal, %tiny, %binade : f64
  %spacing = arith.mulf %scale, %epsilon : f64
  %steps = arith.divf %x, %spacing : f64
  %moved = arith.addf %steps, %dither : f64
  %large = arith.constant 6755399441055744.0 : f64
  %lifted = arith.addf %moved, %large : f64
  %nearest = arith.subf %lifted, %large : f64
  %rounded = arith.mulf %nearest, %spacing : f64
  %exactly = arith.cmpi eq, %draw, %zero : i64
  %whole_or_nan = arith.cmpf ueq, %steps, %nearest : f64
  %stays = arith.ori %exactly, %whole_or_nan : i1
  %y = arith.select %stays, %x, %rounded : f64
  return %y : f64
}}"""
_DRAW = """
memref.global "private" @harness.draw : memref<i64> = dense<0>
func.func private @harness.start(%draw: i64) {
  %memory = memref.get_global @harness.draw : memref<i64>
  memref.store %draw, %memory[] : memref<i64>
  return
}"""


def wide_type(text: str) -> str:
    return _NARROW.sub("f64", text)


def widen(module: Any, entry: str) -> list[str]:
    """For a module of linalg. `entry` gets a last argument, the draw. Gives the types to which it rounds."""
    run_passes(module, _SCALAR_OPS)
    ops = all_ops(module)
    functions = {_symbol(op): op for op in ops if op.name == "func.func" and len(op.regions[0].blocks)}
    computed = _computed_types(ops, functions[entry])
    with module.context, ir.Location.unknown():
        fixed = {op: _types(op) for op in ops if _keeps_its_types(op, functions, computed)}
        narrow = {op: str(op.result.type) for op in ops if op not in fixed and _rounds(op)}
        for op in ops:
            blocks = (block for region in op.regions for block in region.blocks)
            for value in (*op.results, *(argument for block in blocks for argument in block.arguments)):
                value.set_type(_wide(value.type))
        for op, (operands, results) in fixed.items():
            _cast_around(op, operands, results)
        for op, type_name in narrow.items():
            _after(op.result, "func.call", op.result.type, callee=_callee(f"harness.round.{type_name}"))
        for op in (op for op in ops if op.name in _CASTS and op not in fixed):
            if op.result.type == op.operands[0].type:
                op.result.replace_all_uses_with(op.operands[0])
                op.erase()
        for name, function in functions.items():
            _retype(function, is_entry=name == entry)
        used = sorted(set(narrow.values()))
        helpers = ir.Module.parse(_DRAW + "".join(map(_rounding, used)))
        for helper in list(helpers.body):
            module.body.append(helper)
    return [DTYPES[name].name for name in used]


def _symbol(op: Any) -> str:
    return str(op.attributes["sym_name"].value)


def _callee(name: str) -> Any:
    return ir.FlatSymbolRefAttr.get(name)


def _types(op: Any) -> tuple[list[Any], list[Any]]:
    return [value.type for value in op.operands], [value.type for value in op.results]


def _wide(declared: Any) -> Any:
    return ir.Type.parse(wide_type(str(declared))) if _NARROW.search(str(declared)) else declared


def _computed_types(ops: list[Any], entry: Any) -> set[str]:
    """Those that the module takes, gives or computes with, as opposed to casting to them and back."""
    users = (op for op in ops if op.name not in _CASTS and not _ONLY_MOVES.search(op.name))
    types = {str(value.type) for op in users for value in op.operands}
    return set(_NARROW.findall(" ".join([*types, str(entry.attributes["function_type"])])))


def _keeps_its_types(op: Any, functions: Collection[str], computed: Collection[str]) -> bool:
    if op.name == "arith.truncf":  # there for its rounding alone, which a compiler must not drop
        return str(op.result.type) not in computed
    if op.name == "func.call":
        return op.attributes["callee"].value not in functions
    return bool(_AS_DECLARED.search(op.name))


def _rounds(op: Any) -> bool:
    computes = op.name.startswith(("arith.", "math.")) and op.name != "arith.extf" and len(op.results) == 1
    return computes and bool(_NARROW.fullmatch(str(op.result.type)))


def _cast_around(op: Any, operands: list[Any], results: list[Any]) -> None:
    """Gives the op its own types back."""
    for number, declared in enumerate(operands):
        for step in _steps_down(declared):
            place = ir.InsertionPoint(op)
            cast = ir.Operation.create("arith.truncf", [step], [op.operands[number]], ip=place)
            op.operands[number] = cast.result
    for result, declared in zip(op.results, results, strict=True):
        wider = [result.type, *_steps_down(declared)][:-1]
        result.set_type(declared)
        value = result
        for step in reversed(wider):
            value = _after(value, "arith.extf", step)


def _steps_down(declared: Any) -> list[Any]:
    """From float64 to this type. MLIR converts bfloat16 only from and to float32."""
    texts = [_NARROW.sub("f32", str(declared)), str(declared)] if _NARROW.search(str(declared)) else []
    return [ir.Type.parse(text) for text in dict.fromkeys(texts)]


def _after(value: Any, name: str, result_type: Any, **attributes: Any) -> Any:
    """The result of a new op on `value`, which its other readers get in its place."""
    new = ir.Operation.create(name, [result_type], [value], attributes, ip=ir.InsertionPoint(value.owner))
    new.move_after(value.owner)
    value.replace_all_uses_except(new.result, new.operation)
    return new.result


def _retype(function: Any, *, is_entry: bool) -> None:
    block, results = function.regions[0].blocks[0], function.attributes["function_type"].value.results
    if is_entry:
        draw = block.add_argument(ir.IntegerType.get_signless(64), function.location)
        place = ir.InsertionPoint.at_block_begin(block)
        ir.Operation.create("func.call", [], [draw], {"callee": _callee("harness.start")}, ip=place)
    declared = ir.FunctionType.get([value.type for value in block.arguments], list(map(_wide, results)))
    function.attributes["function_type"] = ir.TypeAttr.get(declared)


def _rounding(type_name: str) -> str:
    limits = ml_dtypes.finfo(DTYPES[type_name])
    return _ROUNDING.format(type=type_name, tiny=float(limits.tiny), epsilon=float(limits.eps))
