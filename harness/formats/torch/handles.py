"""The PyTorch format: its files, and the handles of their cases. Only loading imports torch."""

from __future__ import annotations

import tempfile
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from harness.core.case import Case, Subject
from harness.core.errors import LoadError, UsageError
from harness.core.facets import Facets, allowed_by
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.formats.torch.case_files import declared_cases
from harness.formats.torch.model import TorchModel

_ROUTES = ("export", "onnx", "lazy")
VIA_ONNX, VIA_LAZY = "via_onnx", "via_lazy"


@dataclass(frozen=True, kw_only=True)
class TorchCase(Case):
    def imports(self) -> tuple[str, ...]:
        return ("torch", "torch._dynamo", "harness.formats.torch.subject")

    def load(self) -> Subject:
        if find_spec("torch") is None:
            raise LoadError("PyTorch cases need torch: run pip install '.[torch]' in a clone")
        subject = self.read()
        if self.variant == VIA_ONNX:
            from harness.formats.torch.onnx_route import through_onnx

            return through_onnx(subject)
        if self.variant == VIA_LAZY:
            from harness.formats.torch.lazy.route import through_lazy

            return through_lazy(subject)
        return subject

    @abstractmethod
    def read(self) -> Subject: ...


_Handle = TypeVar("_Handle", bound=TorchCase)


def routed(case: _Handle, options: CaseOptions) -> _Handle:
    """The case on the route that `--set route=` names. On another route it has another id and list entry."""
    route = options.settings.get("route", "export")
    if route not in _ROUTES:
        raise UsageError(f"--set route={route}: the routes are {', '.join(_ROUTES[:-1])} and {_ROUTES[-1]}")
    if route == "export":
        return case
    *folders, name = case.id.split("/")
    return replace(case, id="/".join([*folders, f"via_{route}", name]), variant=f"via_{route}")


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

        subject = load_archive(self.path, self.options.inputs, self.options.dims, self.options.seed)
        assert isinstance(subject.model, TorchModel)
        return replace(subject, model=replace(subject.model, path=self.path))


@dataclass(frozen=True, kw_only=True)
class InMemoryTorchCase(TorchCase):
    """The bytes of a `.pt2` file, loaded just as that file will be."""

    archive: bytes

    def read(self) -> Subject:
        from harness.formats.torch.archives import load_archive

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "candidate.pt2")
            path.write_bytes(self.archive)
            return load_archive(path, {}, {}, 0)


class TorchFormat(Format):
    suffixes = (".pt2", ".pt", ".ts", ".torchscript", ".py")

    def takes_file(self, path: Path) -> bool:
        if path.suffix.lower() == ".py":  # it may be a rule file or a helper
            return bool(_definition_cases(path, "", CaseOptions()))
        return super().takes_file(path)

    def cases(self, path: Path, id: str, options: CaseOptions) -> list[Case]:
        if path.suffix.lower() == ".py":
            return _definition_cases(path, id, options)
        return [routed(ArchiveCase(id=id, path=path, options=options), options)]

    def companions(self, path: Path) -> list[Path]:
        """The other files that a case needs: a Python file's neighbours, or TorchScript's `.npz` inputs."""
        if path.suffix.lower() == ".py":
            return list(path.parent.glob("*.py"))
        return [file for file in [path.with_suffix(".npz")] if file.is_file()]

    def facets_allowed(self, ops: Collection[str]) -> Facets:
        """Of these ops only, as most of ATen's never appear in an exported program."""
        own = [op for op in ops if op.startswith("aten.")]
        known = allowed_by("harness.formats.torch.facets", "torch") if own else {}
        return {op: known[op] for op in own if op in known}


def _definition_cases(path: Path, id: str, options: CaseOptions) -> list[Case]:
    try:
        found = declared_cases(path)
    except (OSError, SyntaxError, ValueError) as error:
        place = f"{path}:{line}" if (line := getattr(error, "lineno", None)) else path
        return [BrokenCase(id=id, problem=f"{place}: {getattr(error, 'msg', error)}")]
    cases = (
        DefinitionCase(
            id=f"{id}/{name}",
            target=f"{path}::{name}",
            path=path,
            definition=owner,
            name=name,
            options=options,
        )
        for owner, name in found
    )
    return [routed(case, options) for case in cases]
