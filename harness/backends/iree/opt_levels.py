"""The options that an optimisation level stands for, as the compiler's own `--help` gives them."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass, field
from functools import cache

GLOBAL_LEVEL = "--iree-opt-level"
_OPTION = re.compile(r"  (--[\w-]+)(=<optimization level>)?")
_DEFAULT = re.compile(r"\s+At optimization level O(\d) the default is (\S+)")


@dataclass
class _Section:
    """A heading of the help. A level flag under it governs the options under it."""

    levels: list[str] = field(default_factory=list)
    defaults: dict[str, dict[int, str]] = field(default_factory=dict)  # by option, from each level on


def opened(program: str, flag: str, before: str) -> list[list[str]]:
    """Spells out the change from optimisation level `before` to that of `flag`.

    It gives a list of single options, and a coarser list of the pipelines' own levels.
    """
    name, _, level = flag.partition("=")
    if not (re.fullmatch(r"O\d", level) and re.fullmatch(r"O\d", before)):
        return []
    sections = [section for section in _sections(program) if name in (GLOBAL_LEVEL, *section.levels)]
    options = [
        f"{option}={_default(values, level)}"
        for section in sections
        for option, values in section.defaults.items()
        if _default(values, level) != _default(values, before)
    ]
    inner = [
        f"{each}={level}"
        for section in sections
        for each in section.levels
        if each not in (name, GLOBAL_LEVEL)
    ]
    return [flags for flags in (options, inner) if flags]


def _default(values: dict[int, str], level: str) -> str:
    return values[max((since for since in values if since <= int(level[1])), default=min(values))]


@cache
def _sections(program: str) -> list[_Section]:
    text = subprocess.run([program, "--help"], capture_output=True, text=True, errors="replace").stdout
    sections, option = [_Section()], ""
    for line in text.splitlines():
        if line[:1].strip():
            sections.append(_Section())
        elif named := _OPTION.match(line):
            option = named[1]
            sections[-1].levels += [option] if named[2] else []
        elif default := _DEFAULT.match(line):
            sections[-1].defaults.setdefault(option, {})[int(default[1])] = default[2]
    return sections
