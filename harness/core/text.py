"""Text for people: numbers, commands, shortened messages, and users' text made inert for each output."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence

# Control characters would drive a terminal and are not allowed in XML; bidirectional overrides reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word starts no emphasis, and escaping it would spoil every case name.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.|@")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
_MAX_SIGNATURE = 160
_MAX_MESSAGE = 4000
_PARTICULARS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (
            r"(?<![\w.])(?:[A-Za-z]:|\.*|~)(?:[/\\][\w.+-]+)+(?::\d+)*|[\w./+-]*/[\w+-]+\.\w+(?::\d+)*",
            "<path>",
        ),
        (r"!torch\.vtensor<[^<>]*(?:<[^<>]*>)?>", "tensor"),
        (r"\b(tensor|memref|vector)<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>", r"\1"),
        (r"([%@])[\w$.#-]+", r"\1_"),
        (r"\(%_(?:, %_){3,}.*", "(...)"),
        (r"\b0x[0-9a-fA-F]+\b(?!x)", "N"),
        (r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?:x\d+)*(?![A-Za-z_\d])", "N"),
        (r"[\[(](?:N|\?)?(?:, ?(?:N|\?))*,?[\])]", "[]"),
        (r"\s+", " "),
    ]
]
_QUOTED = re.compile(r"""'[^'\s]*'|"[^"\s]*\"""")


def generalise(text: str, *, keep_quoted: bool = True) -> str:
    """The first line of `text`, less whatever differs between two cases with one cause."""
    line = next((line for line in text.splitlines() if line.strip()), "")[:1000]
    if not keep_quoted:
        line = _QUOTED.sub("'_'", line)
    for pattern, replacement in _PARTICULARS:
        line = pattern.sub(replacement, line)
    return line.strip(" :.")[:_MAX_SIGNATURE]


def shorten(text: str, limit: int = _MAX_MESSAGE) -> str:
    text = "\n".join(line if len(line) <= 600 else line[:600] + " ..." for line in text.strip().splitlines())
    return text if len(text) <= limit else text[:limit] + "\n..."


def shell_line(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def printable(text: str) -> str:
    """Shows control characters as escapes. Tabs and line ends stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(printable(text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def fenced(content: str, language: str = "text") -> str:
    """A Markdown block. Its fence is longer than any run of backticks inside."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return "\n".join([f"{fence}{language}", printable(content).strip("\n"), fence])


def spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking the text for a formula."""
    text = printable(text)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if formula else text


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Never rounds to all or none: one failure in 5,000 is not 100%."""
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def size(size_in_bytes: float) -> str:
    mebibytes = size_in_bytes / 2**20
    if mebibytes < 1:
        return f"{size_in_bytes / 1024:.1f} KiB"
    return f"{mebibytes:.0f} MiB" if mebibytes < 1024 else f"{mebibytes / 1024:.2f} GiB"
