"""Reading the TOML files that people write: suites, configs and XFAIL lists."""

from __future__ import annotations

import codecs
import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.core.errors import UsageError


def decode_text(raw: bytes) -> str:
    """Text as any editor or shell saves it: UTF-8 or marked UTF-16, with any line ending."""
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw.decode("utf-16" if utf16 else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(Path(path).read_bytes()))
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A clause to append to a message, such as "; did you mean 'rtol'?". Empty if nothing is close."""
    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), folded, n=1)
    return f"; did you mean '{folded[close[0]]}'?" if close else ""


def check_keys(table: Mapping[str, Any], allowed: Iterable[str], where: str | Path) -> None:
    allowed = sorted(allowed)
    for key in table:
        if key not in allowed:
            hint = suggest(key, allowed) or f"; the keys are {', '.join(allowed)}"
            raise UsageError(f"{where}: unknown key '{key}'{hint}")
