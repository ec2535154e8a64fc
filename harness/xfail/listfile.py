"""A list as TOML text. Writing is canonical: the same list always gives the same text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from harness.core.errors import UsageError
from harness.core.files import read_text
from harness.core.results import Outcome, Stage
from harness.core.schema import (
    Strings,
    Table,
    choose,
    listed,
    read_toml,
    validate,
    versioned,
)
from harness.core.toolchain import normal_architecture
from harness.xfail.comments import END, FOOTER, HEADER, Comment, Place, find_comments
from harness.xfail.entries import Group, XfailList

LIST_FORMAT = 2  # a list with no `max_error` is written as format 1, which earlier releases read
_SIZES = "max_error"
_NO_COMMENT = Comment()

_Choice = TypeVar("_Choice", bound=StrEnum)


@dataclass(frozen=True)
class _ListFile:
    toolchain: Annotated[dict[str, str], Meta(description='lines such as onnx = "1.24.0"')] = field(
        default_factory=dict
    )
    group: Annotated[list[Table], Meta(description="tables that each start with [[group]]")] = field(
        default_factory=list
    )


@dataclass(frozen=True)
class _GroupTable:
    outcome: Strings
    cases: Strings
    stage: Strings = field(default_factory=list)
    signature: str = ""
    architecture: str = ""
    note: Strings | None = None
    link: Strings | None = None
    max_error: Annotated[
        dict[str, Annotated[float, Meta(gt=0)]],
        Meta(description='lines such as max_error."test_exp" = 0.002'),
    ] = field(default_factory=dict)


def read_list(path: Path, *, comments: bool = False) -> XfailList:
    """Reads a list, or raises UsageError. Only a rewrite needs its comments."""
    document = read_toml(path)
    version = 1 if document.get("format") == 1 else LIST_FORMAT
    written = validate(versioned(document, version, path), _ListFile, path)
    groups = [_read_group(table, f"{path}: group {n}") for n, table in enumerate(written.group, start=1)]
    _check_listed_once(groups, path)
    xfails = XfailList(written.toolchain, groups)
    if comments:
        for place, comment in find_comments(read_text(path)).items():
            _attach(xfails, place, comment)
    return xfails


def _read_group(table: Table, where: str) -> Group:
    written = validate(table, _GroupTable, where)
    if not written.outcome:
        raise UsageError(f"{where}: 'outcome' is missing")
    return Group(
        outcomes=_choices(written.outcome, Outcome, "outcome", where),
        stages=_choices(written.stage, Stage, "stage", where),
        signature=written.signature,
        architecture=normal_architecture(written.architecture),
        remarks={key: table[key] for key in ("note", "link") if key in table},
        cases=dict.fromkeys(listed(written.cases), _NO_COMMENT),
        sizes=written.max_error,
    )


def _choices(words: Strings, kind: type[_Choice], key: str, where: str) -> tuple[_Choice, ...]:
    return tuple(kind(choose(word, kind, key, where)) for word in dict.fromkeys(listed(words)))


def _check_listed_once(groups: Sequence[Group], path: Path) -> None:
    seen: dict[tuple[str, str], int] = {}
    for number, group in enumerate(groups, start=1):
        for name in group.cases:
            first = seen.setdefault((name, group.architecture), number)
            if first != number:
                raise UsageError(
                    f"{path}: {name} is in group {first} and in group {number}. Keep one; "
                    'a flaky case goes in one group, with outcome = ["pass", "timeout"] or the like.'
                )


def _attach(xfails: XfailList, place: Place, comment: Comment) -> None:
    """A comment at something that the canonical text lacks goes to the nearest thing that it has."""
    if place.table != "group":
        in_toolchain = place.table == "toolchain" and place.key in (HEADER, END, *xfails.toolchain)
        spot = (place.table, place.key) if in_toolchain or place.table == FOOTER else ("", "format")
        xfails.comments[spot] = xfails.comments.get(spot, _NO_COMMENT) + comment
        return
    group = xfails.groups[place.number]
    if place.key in ("cases", f"{_SIZES}.") and place.item in group.cases:
        group.cases[place.item] += comment
        return
    if place.key == "cases" and place.item == END:
        key = END
    else:
        key = place.key if place.key in (END, "cases", *_values(group)) else HEADER
    group.comments[key] = group.comments.get(key, _NO_COMMENT) + comment


def format_list(xfails: XfailList) -> str:
    def comment(table: str, key: str) -> Comment:
        return xfails.comments.get((table, key), _NO_COMMENT)

    toolchain = _line("[toolchain]", comment("toolchain", HEADER))
    for package, version in sorted(xfails.toolchain.items()):
        key = package if re.fullmatch(r"[A-Za-z0-9_-]+", package) else _string(package)
        toolchain += _line(f"{key} = {_string(version)}", comment("toolchain", package))
    needed = LIST_FORMAT if any(group.sizes.keys() & group.cases for group in xfails.groups) else 1
    blocks = [
        _line(f"format = {needed}", comment("", "format")),
        [*toolchain, *comment("toolchain", END).lines],
        *(list(_group_lines(group)) for group in sorted(xfails.groups, key=_order)),
        comment(FOOTER, END).lines,
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _order(group: Group) -> tuple[Any, ...]:
    """The sort key of a group: by cause and not by size, so that a fix moves nothing else in the file."""
    stages = [list(Stage).index(stage) for stage in group.stages]
    return stages, group.outcomes, group.signature, group.architecture, min(group.cases, default="")


def _values(group: Group) -> dict[str, str | Sequence[str]]:
    cause: dict[str, str | Sequence[str]] = {
        "outcome": group.outcomes[0] if len(group.outcomes) == 1 else group.outcomes,
        "stage": group.stages[0] if len(group.stages) == 1 else group.stages,
        "signature": group.signature,
        "architecture": group.architecture,
    }
    return {key: value for key, value in cause.items() if value or key in group.comments} | group.remarks


def _group_lines(group: Group) -> Iterator[str]:
    def comment(key: str) -> Comment:
        return group.comments.get(key, _NO_COMMENT)

    yield from _line("[[group]]", comment(HEADER))
    for key, value in _values(group).items():
        yield from _line(f"{key} = {_value(value)}", comment(key))
    if len(group.cases) <= 1 and not any(group.cases.values()):
        yield from _line(f"cases = {_value(list(group.cases))}", comment("cases"))
    else:
        yield from _line("cases = [", comment("cases"))
        for name in sorted(group.cases):
            yield from _line(f"{_string(name)},", group.cases[name], indent="    ")
        yield "]"
    for name in sorted(group.sizes.keys() & group.cases):
        yield f"{_SIZES}.{_string(name)} = {group.sizes[name]!r}"
    yield from comment(END).lines


def _line(text: str, comment: Comment, indent: str = "") -> list[str]:
    last = f"{text}  {comment.beside}" if comment.beside else text
    return [indent + line for line in (*comment.above, last)]


def _value(value: str | Sequence[str]) -> str:
    if not isinstance(value, str):
        return f"[{', '.join(map(_string, value))}]"
    if "\n" in value:
        return '"""\n' + "\n".join(_escaped(line) for line in value.split("\n")) + '"""'
    return _string(value)


def _string(text: str) -> str:
    if ('"' in text or "\\" in text) and "'" not in text and text.isprintable():
        return f"'{text}'"
    return f'"{_escaped(text)}"'


def _escaped(text: str) -> str:
    """TOML's escapes are JSON's, but for DEL."""
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")
