"""IREE's flags, releases, passes and phases, as `harness bisect` searches them."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from harness.backends.iree import opt_levels, releases
from harness.backends.iree.builds import installed_program
from harness.backends.mlir.backend import MlirBackend, overridden
from harness.core.backend import Backend
from harness.core.bisection import Bisector, PassFound
from harness.core.files import read_text
from harness.core.text import shell_line

_WITHOUT = "without "
_KEYS = ("frontend", "compiler", "runtime", "device", "profile", "without", "opset_version")
_DEVICE_FLAGS = ("--iree-hal-target-", "--iree-hal-local-target-")
_PORTABLE_PHASES = (
    "input",
    "abi",
    "preprocessing",
    "global-optimization",
    "dispatch-creation",
    "flow",
    "stream",
)
_TARGET_PHASES = ("executable-sources", "executable-configurations", "executable-targets", "hal", "vm")
_BEFORE_PASS = "before-pass.mlir"
_PIPELINE = re.compile(r'^\s*pipeline: "(?:[\w.]+\()*([\w-]+)', re.MULTILINE)


class IreeBisector(Bisector):
    def __init__(self, backend: MlirBackend) -> None:
        self._backend = backend
        self._program = backend.compiler or installed_program()

    def changes_to(self, other: Backend) -> list[str]:
        """The differences as texts: a flag as typed, "without FLAG", or "KEY = VALUE" for another key."""
        assert isinstance(other, MlirBackend)
        ours, theirs = self._backend.all_flags, other.all_flags
        kept = set(map(_name, theirs))
        return [
            *self._other_keys(other),
            *(_WITHOUT + flag for flag in ours if _name(flag) not in kept),
            *(flag for flag in theirs if flag not in ours),
        ]

    def _other_keys(self, other: MlirBackend) -> dict[str, tuple[str, Any]]:
        values = {
            key: getattr(other, key) for key in _KEYS if getattr(other, key) != getattr(self._backend, key)
        }
        return {f"{key} = {value!r}": (key, value) for key, value in values.items()}

    def changed(self, other: Backend, changes: Sequence[str]) -> Backend:
        assert isinstance(other, MlirBackend)
        keys = dict(pair for text, pair in self._other_keys(other).items() if text in changes)
        added = [change for change in changes if change.startswith(("-", "@"))]
        # A flag that may be given several times keeps those of its values that both sides have.
        shared = [
            f for f in self._backend.all_flags if f in other.all_flags and _name(f) in map(_name, added)
        ]
        kept = [flag for flag in self._backend.all_flags if _WITHOUT + flag not in changes]
        return replace(self._backend, target="iree", flags=overridden(kept, [*shared, *added]), **keys)

    def opened(self, other: Backend, change: str) -> list[list[str]]:
        assert isinstance(other, MlirBackend)
        ours = dict(flag.partition("=")[::2] for flag in self._backend.all_flags)
        if change.startswith(_WITHOUT):
            change = f"{_name(change.removeprefix(_WITHOUT))}=O0"
        if not _name(change).endswith("opt-level"):
            return []
        before = ours.get(_name(change)) or ours.get(opt_levels.GLOBAL_LEVEL, "O0")
        typed = set(map(_name, other.all_flags))  # no level has a say in these
        found = opt_levels.opened(other.compiler or installed_program(), change, before)
        return [[flag for flag in flags if _name(flag) not in typed] for flags in found]

    def releases(self, first: str, last: str) -> list[str]:
        return releases.between(first, last)

    def at_release(self, release: str) -> Backend:
        compiler, runtime = releases.programs(release)
        return replace(self._backend, compiler=str(compiler), runtime=str(runtime))

    def failing_pass(self, artifacts: Path, folder: Path, timeout: float) -> PassFound | None:
        """Has MLIR's pass manager write the failing pass and its input IR, which works for crashes too."""
        file = folder.absolute() / _BEFORE_PASS
        file.unlink(missing_ok=True)
        recording = ("--mlir-disable-threading", "--mlir-pass-pipeline-local-reproducer")
        command = [
            self._program,
            str(next(artifacts.glob("module.mlir*"))),
            *self._backend.all_flags,
            *recording,
        ]
        _fails(
            [*command, f"--mlir-pass-pipeline-crash-reproducer={file}", "-o", "module.vmfb"],
            artifacts,
            timeout,
        )
        if not (file.exists() and (pipeline := _PIPELINE.search(read_text(file)))):
            return None
        opt = Path(self._program).with_name(Path(self._program).name.replace("iree-compile", "iree-opt"))
        opt = opt if opt.name.startswith("iree-opt") and opt.exists() else Path(installed_program("iree-opt"))
        words = ["--run-reproducer", _BEFORE_PASS, *self._flags_known_to(opt)]
        shows = _fails([str(opt), *words], folder, timeout)
        return PassFound(
            pipeline[1],
            _BEFORE_PASS,
            shell_line([str(opt) if self._backend.compiler else "iree-opt", *words]),
            shows,
        )

    def _flags_known_to(self, opt: Path) -> list[str]:
        """The config's flags that `iree-opt` accepts: those that passes read, and not the pipeline's."""
        known = subprocess.run(
            [opt, "--help-hidden"], capture_output=True, text=True, errors="replace"
        ).stdout
        return [
            flag for flag in self._backend.flags if re.search(rf"  {re.escape(_name(flag))}[= \[]", known)
        ]

    def finishers(self) -> dict[str, Backend]:
        own = self._backend
        plain = replace(own, target="iree", flags=tuple(f for f in own.all_flags if not _is_optimisation(f)))
        typing = tuple(flag for flag in own.flags if flag.startswith("--iree-input-"))
        vmvx = replace(own, target="vmvx", flags=typing, device="local-sync")
        found = {"the same target with no optimisation flags": plain, "VMVX": vmvx}
        return {name: each for name, each in found.items() if set(each.all_flags) != set(own.all_flags)}

    def phases(self, finisher: Backend) -> list[str]:
        if not isinstance(finisher, MlirBackend) or finisher.family() != self._backend.family():
            return []
        ours, theirs = (
            {f for f in each.all_flags if f.startswith(_DEVICE_FLAGS)} for each in (self._backend, finisher)
        )
        return [*_PORTABLE_PHASES, *(_TARGET_PHASES if ours == theirs else ())]

    def handing_over(self, phase: str, finisher: Backend, *, tracing: bool = False) -> Backend:
        from harness.backends.iree.handover import Handover

        assert isinstance(finisher, MlirBackend)
        keys = {key.name: getattr(self._backend, key.name) for key in fields(self._backend)}
        return Handover(**keys, phase=phase, finisher=finisher, tracing=tracing)

    def phase_with_kernels(self) -> str:
        return "flow"


def _name(flag: str) -> str:
    return flag.partition("=")[0]


def _is_optimisation(flag: str) -> bool:
    return _name(flag).endswith("opt-level") or flag.startswith(
        ("--iree-opt-", "--iree-global-opt", "--iree-dispatch-")
    )


def _fails(command: Sequence[str], folder: Path, timeout: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        quiet = subprocess.DEVNULL
        return (
            subprocess.call(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, timeout=timeout)
            != 0
        )
    return False
