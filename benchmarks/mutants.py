"""Small faults in the ONNX rules, each as the source of a rule file. `mutation.py` hunts them."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.formats.onnx import schemas
from harness.lowering.onnx.registry import find_rule

_SWAPS: dict[type, type] = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult},
    **{ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE, ast.Eq: ast.NotEq},
}
# A right lowering may do without these, so ignoring one is no fault.
_FREE = {"node", "seed", "stash_type", "consumed_inputs", "chunk_size", "softmax_precision", "precision"}
_LISTS = {"pads", "strides", "dilations", "kernel_shape", "output_padding", "perm"}
Change = Callable[[ast.FunctionDef], None]


@dataclass(frozen=True)
class Mutant:
    ops: tuple[str, ...]
    what: str
    path: Path
    line: int  # of the rule
    change: Change

    def __str__(self) -> str:
        return f"{'/'.join(self.ops[:3])}: {self.what}"

    def source(self) -> str:
        """The rule's whole module. As a user's file, it wins over the built-in one."""
        module = ast.parse(self.path.read_text(encoding="utf-8"))
        self.change(_function_at(module, self.line))
        return ast.unparse(ast.fix_missing_locations(module))


def mutants() -> list[Mutant]:
    """In every rule of the default domain that serves an opset from 7 on."""
    ops: dict[tuple[str, int], set[str]] = defaultdict(set)
    for op in schemas.op_names():
        for schema in schemas.versions(op):
            rule = None if schema.domain else find_rule("", op, max(schema.since_version, 7))
            code = getattr(rule and rule.function, "__code__", None)
            if code and Path(code.co_filename).parent.name == "rules":
                ops[code.co_filename, code.co_firstlineno].add(op)
    found = []
    for (file, line), served in sorted(ops.items()):
        module = ast.parse(Path(file).read_text(encoding="utf-8"))
        if function := _function_at(module, line):
            for what, change in (*_in_signature(function), *_in_body(function)):
                found.append(Mutant(tuple(sorted(served)), what, Path(file), line, change))
    return found


def _function_at(module: ast.Module, line: int) -> Any:
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    return next((f for f in functions if min(n.lineno for n in (f, *f.decorator_list)) == line), None)


def _first(statement: str) -> Change:
    return lambda function: function.body.insert(0, ast.parse(statement).body[0])


def _in_signature(function: ast.FunctionDef) -> Iterator[tuple[str, Change]]:
    arguments = function.args
    for argument in arguments.args[len(arguments.args) - len(arguments.defaults) :]:
        yield f"the input {argument.arg} is ignored", _first(f"{argument.arg} = None")
    for place, (argument, default) in enumerate(
        zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ):
        name = argument.arg
        if name in _LISTS:
            yield f"{name} is reversed", _first(f"{name} = {name} and {name}[::-1]")
        if name in _FREE or default is None:
            continue
        yield f"{name} is ignored", _first(f"{name} = {ast.unparse(default)}")
        value = ast.literal_eval(default) if isinstance(default, ast.Constant | ast.UnaryOp) else None
        if isinstance(value, int | float):
            wrong = 2 * value + 0.5 if isinstance(value, float) else {0: 1, 1: 0}.get(value, value + 1)

            def change(function: ast.FunctionDef, place: int = place, wrong: float = wrong) -> None:
                function.args.kw_defaults[place] = ast.Constant(wrong)

            yield f"{name} defaults to {wrong}", change


def _operators(function: ast.FunctionDef) -> list[Any]:
    """Outside the checks that refuse bad models, which no valid case can test."""

    def walk(node: ast.AST) -> Iterator[ast.AST]:
        refuses = isinstance(node, ast.If) and any(isinstance(each, ast.Raise) for each in node.body)
        requires = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "require"
        if not (refuses or requires or isinstance(node, ast.Raise | ast.Assert | ast.arguments)):
            yield node
            for child in ast.iter_child_nodes(node):
                yield from walk(child)

    nodes = (node for statement in function.body for node in walk(statement))
    return [node for node in nodes if type(_operator_of(node)) in _SWAPS]


def _operator_of(node: ast.AST) -> ast.AST | None:
    return node.op if isinstance(node, ast.BinOp) else node.ops[0] if isinstance(node, ast.Compare) else None


def _swap(node: Any) -> None:
    other = _SWAPS[type(_operator_of(node))]()
    if isinstance(node, ast.BinOp):
        node.op = other
    else:
        node.ops[0] = other


def _in_body(function: ast.FunctionDef) -> Iterator[tuple[str, Change]]:
    for place, node in enumerate(_operators(function)):
        _swap(changed := copy.deepcopy(node))

        def change(function: ast.FunctionDef, place: int = place) -> None:
            _swap(_operators(function)[place])

        yield f"`{ast.unparse(node)[:60]}` is `{ast.unparse(changed)[:60]}`", change
