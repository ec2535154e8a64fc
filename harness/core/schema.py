"""Checking the files that people write, such as suites, configs and lists, against dataclasses.

msgspec checks the values. This module adds messages that name the file, the key and what to write there.
"""

from __future__ import annotations

import dataclasses
import difflib
import re
import sys
import tomllib
import types
import typing
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from harness.core.errors import UsageError
from harness.core.files import read_text

T = TypeVar("T")

Table = dict[str, Any]
Strings = Annotated[str | list[str], Meta(description="a string or a list of strings")]
Count = Annotated[int, Meta(ge=0, description="a whole number")]
Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max, description="a finite number, 0 or more")]

_NOUNS = {str: "string", int: "whole number", float: "number", dict: "table"}


def read_toml(path: Path) -> Table:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Its escapes show what an editor hides, such as a no-break space.
        place = re.search(r"\(at line (\d+)", str(error))
        line = ": " + repr(text.split("\n")[int(place[1]) - 1][:200]) if place else ""
        raise UsageError(f"{path}: not valid TOML: {error}{line}") from None
    except RecursionError:
        raise UsageError(f"{path}: not valid TOML: its lists or tables are nested too deeply") from None


def validate(table: object, shape: type[T], where: object, *, ignore_unknown: bool = False) -> T:
    """The table as an instance of the dataclass `shape`. Raises UsageError, starting with `where`."""
    values = checked_values(table, shape, where, ignore_unknown=ignore_unknown)
    if missing := [key for key in required_keys(shape) if key not in values]:
        raise UsageError(f"{where}: '{missing[0]}' is missing")
    return shape(**values)


def checked_values(table: object, shape: type, where: object, *, ignore_unknown: bool = False) -> Table:
    """The values that the table gives for the fields of `shape`. A null counts as not given."""
    if not isinstance(table, dict):
        raise UsageError(f"{where}: must be a table of keys and values, not {table!r:.40}")
    hints = _field_types(shape)
    if not ignore_unknown:
        check_keys(table, hints, where)
    values = {}
    for key, value in table.items():
        if key in hints and value is not None:
            try:
                values[key] = msgspec.convert(value, hints[key])
            except msgspec.ValidationError:
                raise UsageError(
                    f"{where}: '{key}' must be {_wanted(hints[key])}, not {value!r:.80}"
                ) from None
    return values


def required_keys(shape: type) -> list[str]:
    fields = (field for field in dataclasses.fields(shape) if field.init)
    return [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]


def versioned(document: object, version: int, where: object) -> Table:
    """The document without its `format` key. That is checked first: in another format, keys may differ."""
    if not isinstance(document, dict):
        raise UsageError(f"{where}: must be a table of keys and values, not {document!r:.40}")
    found = document.get("format", version)
    if type(found) is not int:
        raise UsageError(f"{where}: 'format' must be a number without quotes, not {found!r}")
    if found != version:
        newer = " is newer than this harness, which" if found > version else " is unknown; this harness"
        advice = ". Upgrade harness." if found > version else ""
        raise UsageError(f"{where}: format {found}{newer} reads format {version}{advice}")
    return {key: value for key, value in document.items() if key != "format"}


def check_keys(table: Mapping[str, Any], allowed: Iterable[str], where: object) -> None:
    allowed = sorted(allowed)
    for key in table:
        choose(key, allowed, "key", where)


def choose(word: str, choices: Iterable[str], what: str, where: object = "") -> str:
    """Gives `word` back if it is one of the choices. Otherwise the error suggests the closest."""
    choices = list(choices)
    if word not in choices:
        listed = f"; the {what}s are {', '.join(choices)}" if choices else f"; there are no {what}s"
        raise UsageError(
            f"{f'{where}: ' if where else ''}unknown {what} '{word}'{suggest(word, choices) or listed}"
        )
    return word


def suggest(word: str, choices: Iterable[str]) -> str:
    """A clause to append to a message, such as "; did you mean 'rtol'?". Empty if nothing is close."""
    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), folded, n=1)
    return f"; did you mean '{folded[close[0]]}'?" if close else ""


def listed(value: T | list[T]) -> list[T]:
    """For keys that take one value or several."""
    return value if isinstance(value, list) else [value]


@cache
def _field_types(shape: type) -> dict[str, Any]:
    hints = typing.get_type_hints(shape, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(shape) if field.init}


def _wanted(hint: Any) -> str:
    """A type in words. `Meta(description=...)` gives a type its own."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return getattr(arguments[1], "description", None) or _wanted(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return " or ".join(_wanted(each) for each in arguments if each is not types.NoneType)
    if origin is typing.Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        return f"one of {', '.join(map(str, arguments or hint))}"
    if origin in (list, tuple):
        return f"a list of {_NOUNS.get(typing.get_origin(arguments[0]) or arguments[0], 'value')}s"
    if origin is dict and arguments[1] in _NOUNS:
        return f"a table of {_NOUNS[arguments[1]]}s"
    return "true or false" if hint is bool else f"a {_NOUNS.get(origin or hint, 'table')}"
