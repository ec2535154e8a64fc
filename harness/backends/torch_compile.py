"""The `torch-compile` kind, for any backend that `torch.compile` knows, and `inductor`, its default one."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from harness.core.backend import Backend, Function

if TYPE_CHECKING:
    from harness.formats.torch.model import TorchModel


@dataclass
class TorchCompileBackend(Backend):
    name: str

    takes = ("torch",)
    requires: ClassVar[Mapping[str, str]] = {"torch": "pip install '.[torch]' in a clone"}

    def missing(self) -> str:
        if self.name == "inductor" and not shutil.which(compiler := _cpp_compiler()):
            return f"Inductor needs a C++ compiler: install {compiler}, or name another in CXX"
        return super().missing()

    def family(self) -> str:
        return self.name

    def imports(self) -> Sequence[str]:
        inductor = ["torch._inductor.compile_fx"] if self.name == "inductor" else []
        return ("harness.backends.whole_graph", *inductor)

    def start(self, log: Path | None) -> None:
        from harness.backends.whole_graph import find_compiler

        self._compiler = find_compiler(self.name)

    def compile(self, imported: TorchModel, folder: Path) -> Function:
        from harness.backends.whole_graph import WholeGraph

        return WholeGraph(imported.program, self._compiler)


@dataclass
class InductorBackend(TorchCompileBackend):
    """torch.compile with Inductor, on the CPU"""

    name: str = field(default="inductor", init=False)


def _cpp_compiler() -> str:
    """The name of the C++ compiler that Inductor looks for."""
    return os.environ.get("CXX", {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++"))
