"""Which build of the compiler a config runs: what the cache may be keyed by, and its version."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = ("*IREECompiler*", "iree-lld*", "../lib*/*IREECompiler*")
_IN_ENVIRONMENT = "../lib*/python*/site-packages/iree/compiler/_mlir_libs/*IREECompiler*"
_PIP_SCRIPT = re.compile(r"^from iree\.compiler\.tools\.scripts\.[\w.]+ import main$", re.MULTILINE)
_SHELL = re.compile(r"#!\s*(?:/usr)?/bin/(?:env +)?(?:ba|da|z)?sh\b")
_IDLE_LINE = re.compile(r"\s*(?:#.*|set +-\w+(?: +pipefail)?\s*)?")
_PLAIN_CALL = re.compile(r'\s*(?:exec +)?([^$`;&|<>()*?@~]+?) +"\$@"([^$`;&|<>()*?@~]*)')
_NAMES_A_PLACE = re.compile(r"(?:path|dir|directory|from|to)$")
_SMALLEST_COMPILER = 8 << 20  # bytes; a program below that, with no library beside it, starts another
_MOST_WRAPPERS = 4
_VERSION_SECONDS = 20


def installed_program(name: str = "iree-compile") -> str:
    """A program in IREE's wheels, without the Python wrapper that is on the PATH."""
    spec = find_spec("iree")
    file = f"{name}.exe" if os.name == "nt" else name
    roots = spec.submodule_search_locations if spec else None
    paths = (
        Path(root, folder, file)
        for root in roots or ()
        for folder in ("compiler/_mlir_libs", "_runtime_libs")
    )
    return str(next(filter(Path.is_file, paths), name))


def build_identity(program: str, flags: Sequence[str] = ()) -> str:
    """A text that changes when the compiler is rebuilt or replaced, even under the same version.

    It also changes with a file that a flag names, such as a tuning spec, and with IREE's environment
    variables.
    """
    files = [*_files_behind(Path(program), _MOST_WRAPPERS), *filter(os.path.isfile, _named_paths(flags))]
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        files += sorted(filter(Path.exists, Path(folder).glob(_LIBRARIES[0])))
    stamps = [f"{path} {stat.st_size} {stat.st_mtime_ns}" for path in files for stat in [path.stat()]]
    return "\n".join([*stamps, *sorted(f"{k}={v}" for k, v in os.environ.items() if k.startswith("IREE_"))])


def why_unknown(compiler: str, flags: Sequence[str]) -> str:
    """Why `build_identity` may stay the same when the compiler's answers change, or nothing."""
    for flag in flags:
        name, _, value = flag.partition("=")
        if os.path.isdir(value) and (_NAMES_A_PLACE.search(name) or os.sep in value):
            return f"{name} names a folder, whose files may change"
    return _why_opaque(Path(compiler), _MOST_WRAPPERS) if compiler else ""


def _why_opaque(program: Path, depth: int) -> str:
    """Why the compiler behind a wrapper cannot be found, or nothing.

    A script is followed only if it does nothing but start one program, named by its absolute path.
    """
    unknown = f"it cannot be seen which compiler {program} starts"
    if not (depth and (program := program.resolve()).is_file()):
        return unknown
    if (script := _script(program)) is None:
        beside = any(any(program.parent.glob(pattern)) for pattern in (*_LIBRARIES, _IN_ENVIRONMENT))
        return "" if beside or program.stat().st_size >= _SMALLEST_COMPILER else unknown
    if _PIP_SCRIPT.search(script):
        return (
            ""
            if any(program.parent.glob(_IN_ENVIRONMENT)) and "IREE_TOOL_PATH" not in os.environ
            else unknown
        )
    lines = [line for line in script.replace("\\\n", " ").splitlines() if not _IDLE_LINE.fullmatch(line)]
    if _SHELL.match(script) and len(lines) == 1 and (call := _PLAIN_CALL.fullmatch(lines[0])):
        with suppress(ValueError):
            started, *flags = shlex.split(f"{call[1]} {call[2]}")
            if os.path.isabs(started) and not any(map(os.path.exists, _named_paths(flags))):
                return _why_opaque(Path(started), depth - 1)
    return unknown


def _named_paths(flags: Sequence[str]) -> list[Path]:
    """Whatever in the flags may be a path, as in `--x=a.mlir`, `--x=name=a.mlir` and `--x=a.mlir@entry`."""
    values = [flag.partition("=")[2] if flag.startswith("-") else flag for flag in flags]
    words = (word for value in values for word in (value, *re.split("[=,@]", value)) if word)
    return [Path(word) for word in dict.fromkeys(words)]


def _script(program: Path) -> str | None:
    with program.open("rb") as file:
        head = file.read(1 << 16)
    return os.fsdecode(head) if head.startswith(b"#!") else None


def _files_behind(program: Path, depth: int) -> list[Path]:
    """The program is a few kilobytes: the compiler is in a library beside it, or in what a script starts.

    For a script that `why_unknown` objects to, this is a guess, by which a resumed run sees most rebuilds.
    """
    program = program.resolve()
    if not program.is_file():
        return []
    folder, files = program.parent, [program]
    files += sorted(p for glob in (*_LIBRARIES, _IN_ENVIRONMENT) for p in folder.glob(glob) if p.exists())
    if depth and (script := _script(program)):
        pattern = r"""(?<=")/[^"\n]+(?=")|(?<=')/[^'\n]+(?=')|[^\s"'=;]*/[^\s"';]+|\biree-compile\b"""
        for word in dict.fromkeys(re.findall(pattern, os.path.expandvars(script))):
            if found := shutil.which(folder / word if "/" in word else word):
                files += _files_behind(Path(found), depth - 1)
    return files


@cache
def version_of(compiler: str) -> str:
    """What `compiler --version` says, such as "3.14.0rc20261115 @ 5332c68"."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [compiler, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_SECONDS
        )
        said = done.stdout.decode(errors="replace").strip()
        if not done.returncode and said:
            named = re.search(r"compiler version (.+)", said)
            return (named[1] if named else said.splitlines()[0]).strip()[:200]
    return "unknown"
