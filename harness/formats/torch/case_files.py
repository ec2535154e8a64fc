"""Finding the decorated definitions in a Python file, without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

_DECORATOR_PACKAGE = "harness.cases.torch"


def declared_cases(path: Path) -> list[tuple[str, str]]:
    """Each case's definition and name. Raises OSError, SyntaxError or ValueError."""
    text = path.read_bytes()
    if b"harness.cases" not in text:  # a rule file or a helper
        return []
    found = list(_declared(ast.parse(text, str(path))))
    names = [name for _, name in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two cases are called '{twice}'; give each a `name`")
    return found


def _declared(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each case's definition and name."""
    spellings = set(_spellings(tree))
    for node in ast.walk(tree):
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            continue
        for decorator in node.decorator_list:
            place = (None, decorator.lineno, 0, None)
            if ast.unparse(decorator) in spellings:
                raise SyntaxError("`case` needs example inputs, as in @case(torch.randn(3))", place)
            if not isinstance(decorator, ast.Call) or ast.unparse(decorator.func) not in spellings:
                continue
            if node not in tree.body:
                raise SyntaxError("a case must be defined at the top level of its file", place)
            name = next((given.value for given in decorator.keywords if given.arg == "name"), None)
            if name is None:
                yield node.name, node.name
            elif (
                isinstance(name, ast.Constant)
                and isinstance(name.value, str)
                and name.value
                and "/" not in name.value
            ):
                yield node.name, name.value
            else:
                raise SyntaxError("a case's name must be a string literal with no '/'", place)


def _spellings(tree: ast.Module) -> Iterator[str]:
    """What the file's imports let it call the decorator."""
    decorator = f"{_DECORATOR_PACKAGE}.case"
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            full = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if full == f"{_DECORATOR_PACKAGE}.*":
                yield "case"
            elif f"{decorator}.".startswith(f"{full}."):
                yield (alias.asname or alias.name) + decorator.removeprefix(full)
