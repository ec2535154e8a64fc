"""Finds the comments of a TOML file and what each stands at, so that they can follow it through a rewrite.

A style-preserving parser keeps comments in place, but an update sorts groups and moves cases between them.
"""

from __future__ import annotations

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

HEADER = "[]"  # as a key: the line that opens a table
END = "[end]"  # as a key: after the last line of a table. As an item: before the bracket that closes an array
FOOTER = "[footer]"  # as a table: the end of the file

_TOKEN = re.compile(
    "|".join(
        [
            r'"""(?:[^"\\]|\\.|"{1,2}(?!"))*"{3,5}',
            r"'''(?:[^']|'{1,2}(?!'))*'{3,5}",
            r'"(?:[^"\\\n]|\\.)*"',
            r"'[^'\n]*'",
            r"#[^\n]*",
            r"[\n\[\]{}=,]",
            r"""[^\s\[\]{}=,#"']+""",
        ]
    ),
    re.DOTALL,
)


@dataclass(frozen=True)
class Comment:
    above: tuple[str, ...] = ()
    beside: str = ""

    def __bool__(self) -> bool:
        return bool(self.above or self.beside)

    @property
    def lines(self) -> tuple[str, ...]:
        return (*self.above, self.beside) if self.beside else self.above

    def __add__(self, other: Comment) -> Comment:
        return Comment(self.lines + other.above, other.beside) if other else self


class Place(NamedTuple):
    table: str  # empty at the top level
    number: int  # counts the tables of that name, from 0
    key: str
    item: str | None = None  # a string in the key's array


def find_comments(text: str) -> dict[Place, Comment]:
    """`text` is valid TOML with LF line ends. A comment goes with the line it is on, or else the next one."""
    found: dict[Place, Comment] = {}
    opened: Counter[str] = Counter()
    statement = Place("", 0, "")
    depth = 0
    above: list[str] = []
    touching = False  # no blank line lies between the last statement and the comments in `above`

    def attach(place: Place, beside: str = "") -> None:
        if above or beside:
            found[place] = found.get(place, Comment()) + Comment(tuple(above), beside)
            above.clear()

    for tokens, comment in _lines(text):
        if not tokens:
            if comment:
                above.append(comment)
            elif depth == 0:
                if touching:
                    attach(statement._replace(key=END))
                touching = False
            continue
        if depth > 0:
            if above or comment:
                attach(statement._replace(item=_item(tokens)), comment)
        else:
            if tokens[0] == "[":
                table = _unquote(next(token for token in tokens if token != "["))
                statement = Place(table, opened[table], HEADER)
                opened[table] += 1
            else:
                statement = statement._replace(key=_unquote(tokens[0]))
            dotted = tokens[0].endswith(".")  # as in `max_error."case"`
            attach(statement._replace(item=_unquote(tokens[1])) if dotted else statement, comment)
        depth += sum((token in ("[", "{")) - (token in ("]", "}")) for token in tokens)
        touching = True
    attach(Place(FOOTER, 0, END))
    return found


def _lines(text: str) -> Iterator[tuple[list[str], str]]:
    """Each line's tokens and comment. The last is always blank."""
    tokens: list[str] = []
    comment = ""
    for token in _TOKEN.findall(text + "\n\n"):
        if token == "\n":
            yield tokens, comment
            tokens, comment = [], ""
        elif token.startswith("#"):
            comment = token.rstrip()
        else:
            tokens.append(token)


def _item(tokens: list[str]) -> str:
    return next((_unquote(token) for token in reversed(tokens) if token[0] in "\"'"), END)


def _unquote(token: str) -> str:
    return str(tomllib.loads(f"value = {token}")["value"]) if token[0] in "\"'" else token
