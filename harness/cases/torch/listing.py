"""The sources of PyTorch cases that a suite file can name."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from harness.cases.torch.catalogue import catalogue
from harness.core.case import Case
from harness.core.errors import UsageError
from harness.core.options import CaseOptions
from harness.core.schema import check_keys, suggest
from harness.core.source import Source
from harness.formats.torch.handles import BrokenCase, DefinitionCase, EntryCase, routed

DTYPES = (
    *("float32", "float64", "float16", "bfloat16", "complex64", "complex128"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
)
_DATABASES = ("opinfo", "backward", "moduleinfo")
_SETTINGS = ("samples", "dtypes", "route")
_PACKAGE = "harness.cases.torch"


def database_source(source: Source) -> list[Case]:
    """Samples of one of PyTorch's databases. The table's `samples` says how many for each dtype."""
    check_keys(source.table, ("kind", "database", "samples"), source.where)
    kind = source.table.get("database")
    if kind not in _DATABASES:
        raise UsageError(f"{source.where}: 'database' must be one of {', '.join(_DATABASES)}")
    counts = _sample_counts(source)
    found = catalogue(kind, list(counts))
    cases = [
        EntryCase(
            id=f"{source.suite}/{kind}/{entry}.{dtype}.{name}",
            kind=kind,
            entry=entry,
            dtype=dtype,
            sample=name,
        )
        for entry in sorted(next(iter(found.values())))
        for dtype, count in counts.items()
        for name in sorted(found[dtype][entry][:count], key=lambda name: (len(name), name))
    ]
    return [routed(case, source.options) for case in cases]


def _sample_counts(source: Source) -> dict[str, int | None]:
    """By dtype, after `--set dtypes=` and `--set samples=`. None stands for all."""
    table, settings = source.table.get("samples", {"float32": 1}), source.options.settings
    if not isinstance(table, dict) or not table or not all(type(n) is int and n > 0 for n in table.values()):
        raise UsageError(f"{source.where}: write 'samples' as in {{ float32 = 3, int64 = 1 }}")
    for key in settings:
        if key not in _SETTINGS and (hint := suggest(key, _SETTINGS)):
            raise UsageError(f"--set {key}: no such setting{hint}")
    named = settings.get("dtypes")
    dtypes = list(table) if named is None else DTYPES if named == "all" else named.replace(" ", "").split(",")
    for dtype in dtypes:
        if dtype not in DTYPES:
            hint = suggest(dtype, DTYPES) or f"; choose from all, {', '.join(DTYPES)}"
            raise UsageError(
                f"{source.where if named is None else '--set dtypes'}: unknown dtype '{dtype}'{hint}"
            )
    count = settings.get("samples")
    if count is None:
        return {dtype: table.get(dtype, 1) for dtype in dtypes}
    if count != "all" and not (count.isdecimal() and int(count) > 0):
        raise UsageError(f"--set samples={count}: give a number, 1 or more, or 'all'")
    return dict.fromkeys(dtypes, None if count == "all" else int(count))


def declares_cases(path: Path) -> bool:
    """Whether a Python file is about cases at all; it may be a rule file or a helper."""
    return bool(definition_cases(id="", path=path, options=CaseOptions()))


def definition_cases(*, id: str, path: Path, options: CaseOptions) -> list[Case]:
    """The decorated definitions of a Python file, found without running it."""
    try:
        text = path.read_bytes()
        if b"harness.cases" not in text:
            return []
        found = list(_declared(ast.parse(text, str(path))))
    except (OSError, SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        return [
            BrokenCase(id=id, problem=f"{path}{f':{line}' if line else ''}: {getattr(error, 'msg', error)}")
        ]
    names = [name for _, name in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        return [BrokenCase(id=id, problem=f"{path}: two cases are called '{twice}'; give each a `name`")]
    return [
        routed(
            DefinitionCase(
                id=f"{id}/{name}",
                target=f"{path}::{name}",
                path=path,
                definition=owner,
                name=name,
                options=options,
            ),
            options,
        )
        for owner, name in found
    ]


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
    decorator = f"{_PACKAGE}.case"
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            full = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if full == f"{_PACKAGE}.*":
                yield "case"
            elif f"{decorator}.".startswith(f"{full}."):
                yield (alias.asname or alias.name) + decorator.removeprefix(full)
