"""The picklable handles of PyTorch cases. They import torch only as they load."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from harness.core.case import Case, Subject
from harness.core.errors import LoadError, UsageError
from harness.core.options import CaseOptions

_ROUTES = ("export", "onnx")
VIA_ONNX = "via_onnx"


@dataclass(frozen=True, kw_only=True)
class TorchCase(Case):
    def imports(self) -> tuple[str, ...]:
        return ("torch", "torch._dynamo", "harness.formats.torch.subject")

    def load(self) -> Subject:
        if find_spec("torch") is None:
            raise LoadError("PyTorch cases need torch: run pip install '.[torch]' in a clone")
        subject = self.read()
        if self.variant != VIA_ONNX:
            return subject
        from harness.formats.torch.onnx_route import through_onnx

        return through_onnx(subject)

    @abstractmethod
    def read(self) -> Subject: ...


_Handle = TypeVar("_Handle", bound=TorchCase)


def routed(case: _Handle, options: CaseOptions) -> _Handle:
    """The case on the route that `--set route=` names. On another route it has another id and list entry."""
    route = options.settings.get("route", "export")
    if route not in _ROUTES:
        raise UsageError(f"--set route={route}: the routes are {' and '.join(_ROUTES)}")
    if route == "export":
        return case
    *folders, name = case.id.split("/")
    return replace(case, id="/".join([*folders, VIA_ONNX, name]), variant=VIA_ONNX)


@dataclass(frozen=True, kw_only=True)
class EntryCase(TorchCase):
    """A sample of an OpInfo or ModuleInfo entry."""

    kind: str
    entry: str
    dtype: str
    sample: str

    def imports(self) -> tuple[str, ...]:
        database = "common_modules" if self.kind == "moduleinfo" else "common_methods_invocations"
        return (*super().imports(), "harness.cases.torch.entries", f"torch.testing._internal.{database}")

    def read(self) -> Subject:
        from harness.cases.torch.entries import load_entry

        return load_entry(self.kind, self.entry, self.dtype, self.sample)


@dataclass(frozen=True, kw_only=True)
class DefinitionCase(TorchCase):
    """A decorated class or function."""

    path: Path
    definition: str
    name: str
    options: CaseOptions

    def read(self) -> Subject:
        from harness.formats.torch.definitions import load_definition

        if self.options.inputs or self.options.dims:
            raise LoadError(f"{self.path}: its cases declare their inputs, so --input and --dim do not apply")
        return load_definition(self.path, self.definition, self.name, self.options.seed)


@dataclass(frozen=True, kw_only=True)
class BrokenCase(Case):
    """Stands for the cases of a file that cannot be listed, so that the other files still run."""

    problem: str

    def load(self) -> Subject:
        raise LoadError(self.problem)


@dataclass(frozen=True, kw_only=True)
class ArchiveCase(TorchCase):
    """A `.pt2` file or a TorchScript archive."""

    path: Path
    options: CaseOptions

    def read(self) -> Subject:
        from harness.formats.torch.archives import load_archive

        return load_archive(self.path, self.options.inputs, self.options.dims, self.options.seed)


def archive_case(*, id: str, path: Path, options: CaseOptions) -> Case:
    return routed(ArchiveCase(id=id, path=path, options=options), options)
