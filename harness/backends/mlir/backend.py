"""The `mlir` backend: the keys of a frontend-and-target config, and its way through the stages."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from harness.backends.iree import builds
from harness.backends.mlir.base import Module, Target
from harness.backends.programs import find_program
from harness.core.backend import Backend, Binary, Check, Function, Repro
from harness.core.bisection import Bisector
from harness.core.case import Case, Data, Model
from harness.core.errors import UsageError
from harness.core.failure import Failure
from harness.core.files import read_text
from harness.core.maps import without_maps
from harness.core.schema import Count, Table, checked_values, choose, read_toml
from harness.core.toolchain import current_architecture

if TYPE_CHECKING:
    from harness.backends.iree.target import IreeTarget
    from harness.lowering import Profile

FRONTENDS = ("native", "upstream", "torch-mlir-linalg", "torch-mlir-tosa", "torch-mlir-stablehlo")
_USES_THE_MACHINE = re.compile("Serialize|Link|Jit|Dump|Parameter|Substitute|Preprocess|Tuning|Transform")


@dataclass
class MlirBackend(Backend):
    frontend: str = ""
    target: str = ""  # a table of targets.toml, or "iree" where the flags say it all
    flags: tuple[str, ...] = ()  # beyond the target's
    compiler: str = ""  # an `iree-compile` to run in place of the installed library
    device: str = ""
    profile: str = "default"
    without: tuple[str, ...] = ()  # workarounds of the lowering that are switched off
    opset_version: Count = 0  # `iree-import-onnx --opset-version`, for the upstream frontend
    runtime: str = ""  # an `iree-run-module` to run in place of the installed library
    parameters_from: Count = 256  # MiB of weights, from which our lowering keeps them outside the module

    takes = ("onnx", "torch", "mlir")

    @classmethod
    def from_table(cls, table: Table, base: Self | None, folder: Path, where: str) -> Self:
        given = checked_values(table, cls, where)
        if base is None and not {"frontend", "target"} <= given.keys():
            raise UsageError(f"{where}: give either extends, or frontend and target, or a backend")
        backend = base or cls()
        if "target" in given:
            target = _targets()[choose(given["target"], _targets(), "target", where)]
            backend = replace(
                backend, device=target.get("device", ""), profile=target.get("profile", "default")
            )
        for key in given.keys() & {"compiler", "runtime"}:
            given[key] = find_program(given[key], folder, f"{where}: {key}")
        given["flags"] = overridden(backend.flags, _expanded(given.get("flags", ()), folder, where))
        given["without"] = (*backend.without, *given.get("without", ()))
        backend = replace(backend, **given)
        choose(backend.frontend, FRONTENDS, "frontend", where)
        if backend.target == "jit" and (
            backend.flags or backend.programs() or backend.frontend == "upstream"
        ):
            raise UsageError(f"{where}: the jit target takes no flags, no compiler and no upstream frontend")
        return backend

    @property
    def all_flags(self) -> tuple[str, ...]:
        target = _targets().get(self.target, {})
        special = target.get("architecture_flags", {}).get(current_architecture(), ())
        return overridden(overridden(target.get("flags", ()), special), self.flags)

    @property
    def can_batch(self) -> bool:  # type: ignore[override]
        return self.target != "jit"

    def missing(self) -> str:
        needs_torch_mlir = self.target == "jit" or self.frontend.startswith("torch-mlir")
        if needs_torch_mlir and find_spec("torch_mlir") is None:
            return "torch-mlir is not installed: run pip install '.[torch-mlir]' in a clone"
        return ""

    def details(self) -> dict[str, str]:
        return {
            "compiler": self.compiler,
            "runtime": self.runtime,
            "flags": " ".join(self.all_flags),
            "device": self.device,
            "profile": self.profile if self.frontend == "native" else "",
            "without": " ".join(self.without),
        }

    def describe(self, kind: str) -> dict[str, str]:
        frontend = [self.frontend, *(f"without {name}" for name in self.without)]
        if self.profile == "plain":
            frontend.append("without workarounds")
        if self.opset_version:
            frontend.append(f"at opset {self.opset_version}")
        target = [self.target, *self.flags, *map(str, self.programs())]
        return {"frontend": " ".join(frontend), "target": " ".join(target).strip()}

    def family(self) -> str:
        return "jit" if self.target == "jit" else "iree"

    def runs_on(self) -> str:
        flags = " ".join(self.all_flags)
        return "ExecutionEngine" if self.target == "jit" else "VMVX" if "=vmvx" in flags else ""

    def imports(self) -> Sequence[str]:
        return ("harness.backends.mlir.frontends",)

    def programs(self) -> Sequence[Path]:
        return [Path(program) for program in (self.compiler, self.runtime) if program]

    def rule_files(self) -> Sequence[Path]:
        lowering = Path(__file__).parents[2] / "lowering"
        return sorted(lowering.glob("*/rules/*.py")) if self.frontend == "native" else ()

    def build(self) -> str:
        return builds.build_identity(self.compiler or builds.installed_program(), self.flags)

    def why_not_cached(self) -> str:
        return builds.why_unknown(self.compiler, self.flags)

    def compiler_version(self) -> str:
        return self.compiler and builds.version_of(self.compiler)

    def cannot_run(self) -> str:
        if not self.device or self.runtime:
            return ""
        from harness.formats.mlir.iree_runtime import absent_device

        return absent_device(self.device)

    def start(self, log: Path | None) -> None:
        """With a `log`, IREE's compiler runs in this process, which is then bound to these flags for good."""
        self._target: Target
        if self.target == "jit":
            from harness.backends.mlir.jit import JitTarget

            self._target = JitTarget()
        else:
            self._target = self.iree_target(log)
            if self.flags:
                self._target.check_flags()
        if self.frontend == "native":
            self.lowering_profile()

    def iree_target(self, log: Path | None) -> IreeTarget:
        from harness.backends.iree.target import IreeTarget

        return IreeTarget(self.all_flags, self.compiler, self.device, log, self.runtime)

    def bisector(self) -> Bisector | None:
        from harness.backends.iree.bisector import IreeBisector

        return None if self.target == "jit" else IreeBisector(self)

    def lowering_profile(self) -> Profile:
        from harness.lowering import Profile

        try:
            return Profile.named(self.profile, without=self.without)
        except ValueError as error:
            raise UsageError(str(error)) from error

    def import_model(self, model: Model, folder: Path) -> Module:
        from harness.backends.mlir.frontends import import_model

        return import_model(model, self, folder)

    def compile(self, imported: Module, folder: Path) -> Binary:
        return self._target.compile(imported, folder / "module.vmfb")

    def compile_batch(self, modules: Sequence[Module], folder: Path) -> list[Binary]:
        return self._target.compile_batch(modules, folder / "batch.vmfb")

    def load(self, compiled: Binary, imported: Module) -> Function:
        function, convention = self._target.load(compiled, imported), imported.convention
        return lambda inputs: [without_maps(y) for y in convention.unpack(function(convention.pack(inputs)))]

    def measure(self, compiled: Binary) -> tuple[int | None, int | None]:
        if compiled.shared:
            return None, None
        return compiled.path.stat().st_size, self._target.count_kernels(compiled)

    def source_of(self, imported: Module) -> Path:
        return imported.path

    def identity(self) -> str:
        return self._target.identity()

    def failure_from(self, diagnostics: str) -> Failure:
        from harness.backends.mlir.diagnostics import compile_failure

        failure = compile_failure(diagnostics)
        name = failure.fault.pass_name
        failure.certain = bool(name) and not (self.compiler or _USES_THE_MACHINE.search(name))
        return failure

    def write_artifacts(
        self, imported: Module, folder: Path, inputs: Sequence[Data] | None, expected: Sequence[Data] | None
    ) -> list[list[str]]:
        from harness.backends.mlir import repro

        return repro.write_artifacts(self._target, imported, folder, inputs, expected)

    def compiling_commands(self, imported: Module, folder: Path) -> list[list[str]]:
        from harness.backends.mlir import repro

        return repro.stock_commands(self._target, imported, folder, None, ())

    def checking_commands(
        self, imported: Module, folder: Path, inputs: Sequence[Data], checks: Sequence[Check]
    ) -> list[list[str]]:
        from harness.backends.mlir import repro

        return repro.stock_commands(self._target, imported, folder, inputs, checks)

    def dump_ir(self, folder: Path) -> None:
        from harness.backends.mlir import repro

        repro.dump_ir(self._target, folder)

    def write_repro(self, artifacts: Path, commands: str, folder: Path) -> Repro:
        from harness.backends.mlir import repro

        return repro.write_repro(artifacts, commands, folder)

    def case_in(self, artifacts: Path, commands: str) -> Case | None:
        from harness.formats.mlir.folders import case_in

        # IREE's importers write an op for each op of the model, so there is nothing more to cut.
        return (
            None if self.frontend == "upstream" else case_in(next(artifacts.glob("module.mlir*")), commands)
        )


def overridden(flags: Sequence[str], later: Sequence[str]) -> tuple[str, ...]:
    """A later flag replaces an earlier one of the same name."""
    replaced = {flag.partition("=")[0] for flag in later}
    return (*(flag for flag in flags if flag.partition("=")[0] not in replaced), *later)


def _expanded(flags: Sequence[str], folder: Path, where: str, within: tuple[Path, ...] = ()) -> list[str]:
    """Each `@FILE` gives way to the flags in it, so that the cache and the commands see them.

    The file is in the current folder, as the compiler has it, or else beside the config file.
    """
    words = []
    for flag in flags:
        if not flag.startswith("@"):
            words.append(flag)
            continue
        file = Path(flag[1:] if os.path.isfile(flag[1:]) else folder / flag[1:]).resolve()
        if file in within:
            raise UsageError(f"{where}: the response file {file} includes itself")
        try:
            words += _expanded(
                shlex.split(read_text(file), posix=os.name != "nt"), folder, where, (*within, file)
            )
        except ValueError as error:
            raise UsageError(f"{where}: the response file {file}: {error}") from None
    return words


@cache
def _targets() -> dict[str, Table]:
    return read_toml(Path(__file__).with_name("targets.toml"))
