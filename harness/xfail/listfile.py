"""A list as TOML text. Writing is canonical: the same list always gives the same text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from harness.core.errors import UsageError
from harness.core.results import Outcome, Stage, normal_architecture
from harness.core.schema import check_keys, decode_text, read_toml, suggest
from harness.xfail.comments import END, FOOTER, HEADER, Comment, Place, find_comments
from harness.xfail.entries import Group, XfailList

LIST_FORMAT = 1
_REMARK_KEYS = ("note", "link")
_GROUP_KEYS = ("outcome", "stage", "signature", "architecture", *_REMARK_KEYS, "cases")
_NO_COMMENT = Comment()

_Choice = TypeVar("_Choice", bound=StrEnum)


def read_list(path: Path, *, comments: bool = False) -> XfailList:
    """Raises UsageError. Only a rewrite needs the comments."""
    document = read_toml(path)
    version = document.get("format", LIST_FORMAT)
    if version != LIST_FORMAT:
        raise UsageError(
            f"{path}: this harness reads list format {LIST_FORMAT}, not {version!r}. Upgrade it."
        )
    check_keys(document, ("format", "toolchain", "group"), str(path))
    toolchain, tables = document.get("toolchain", {}), document.get("group", [])
    if not isinstance(toolchain, dict) or not all(isinstance(value, str) for value in toolchain.values()):
        raise UsageError(f'{path}: [toolchain] takes lines such as onnx = "1.24.0"')
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{path}: each group starts with a line [[group]]")
    groups = [_read_group(table, f"{path}: group {number}") for number, table in enumerate(tables, start=1)]
    _check_listed_once(groups, path)
    xfails = XfailList(toolchain, groups)
    if comments:
        for place, comment in find_comments(decode_text(path.read_bytes())).items():
            _attach(xfails, place, comment)
    return xfails


def _read_group(table: dict[str, Any], where: str) -> Group:
    check_keys(table, _GROUP_KEYS, where)
    for key in ("signature", "architecture"):
        if not isinstance(table.get(key, ""), str):
            raise UsageError(f"{where}: {key} must be a string")
    for key in _REMARK_KEYS:
        _strings(table, key, where)
    group = Group(
        outcomes=_choices(table, "outcome", Outcome, where),
        stages=_choices(table, "stage", Stage, where),
        signature=table.get("signature", ""),
        architecture=normal_architecture(table.get("architecture", "")),
        remarks={key: table[key] for key in _REMARK_KEYS if key in table},
        cases=dict.fromkeys(_strings(table, "cases", where), _NO_COMMENT),
    )
    if not group.outcomes or "cases" not in table:
        raise UsageError(f"{where}: {'cases' if group.outcomes else 'outcome'} is missing")
    return group


def _strings(table: dict[str, Any], key: str, where: str) -> list[str]:
    value = table.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise UsageError(f"{where}: {key} must be a string or a list of strings")
    return values


def _choices(table: dict[str, Any], key: str, kind: type[_Choice], where: str) -> tuple[_Choice, ...]:
    known = [member.value for member in kind]
    words = _strings(table, key, where)
    for word in words:
        if word not in known:
            hint = suggest(word, known) or f"; the choices are {', '.join(known)}"
            raise UsageError(f"{where}: unknown {key} {word!r}{hint}")
    return tuple(kind(word) for word in dict.fromkeys(words))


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
    if place.key == "cases" and place.item in group.cases:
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
    blocks = [
        _line(f"format = {LIST_FORMAT}", comment("", "format")),
        [*toolchain, *comment("toolchain", END).lines],
        *(list(_group_lines(group)) for group in sorted(xfails.groups, key=_order)),
        comment(FOOTER, END).lines,
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _order(group: Group) -> tuple[Any, ...]:
    """By cause and not by size, so that a fix moves nothing else in the file."""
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
