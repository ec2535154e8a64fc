"""The `onnx-backend` kind: any module that follows ONNX's own backend API, `prepare(model).run(inputs)`."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness.core.backend import Backend, Function
from harness.core.case import Data
from harness.core.errors import UsageError
from harness.core.failure import Failure, Kind, Outcome, failure_from
from harness.core.schema import Table
from harness.core.user_rules import import_spec

if TYPE_CHECKING:
    from harness.formats.onnx.model import OnnxModel


@dataclass
class OnnxApiBackend(Backend):
    module: str  # a module's name, or the path of a `.py` file

    @classmethod
    def from_table(cls, table: Table, base: Self | None, folder: Path, where: str) -> Self:
        backend = super().from_table(table, base, folder, where)
        if "module" in table:
            file = folder / Path(backend.module.removesuffix(".py") + ".py").expanduser()
            if file.is_file():
                backend.module = str(file)
            elif backend.module.endswith(".py"):
                raise UsageError(f"{where}: module '{file}' is not there")
        return backend

    def family(self) -> str:
        return self.module.removesuffix(".backend")

    def programs(self) -> Sequence[Path]:
        return [Path(self.module)] if self.module.endswith(".py") else []

    def start(self, log: Path | None) -> None:
        try:
            self._api = import_spec(self.module)
        except Exception as error:
            raise UsageError(f"cannot import '{self.module}': {type(error).__name__}: {error}") from error
        if not callable(getattr(self._api, "prepare", None)):
            raise UsageError(f"'{self.module}' has no function prepare(model), so it is no ONNX backend")

    def compile(self, imported: OnnxModel, folder: Path) -> Function:
        proto, outputs = imported.whole(), [value.name for value in imported.proto.graph.output]
        with _refusals():
            if hasattr(self._api, "is_compatible") and not self._api.is_compatible(proto):
                raise Failure("not compatible", "is_compatible(model) is false", Outcome.UNSUPPORTED)
            prepared = self._api.prepare(proto)

        def run(inputs: Sequence[Data]) -> list[Data]:
            with _refusals():
                return _as_data(prepared.run(list(imported.feeds(inputs).values())), outputs)

        return run


def _as_data(results: Any, names: Sequence[str]) -> list[Data]:
    """The results of `run` as a list of copies, since a backend may reuse its arrays."""
    from harness.formats.onnx.values import to_data

    if isinstance(results, Mapping):
        if results.keys() != set(names):
            raise Failure(
                "wrong output names", f"run() gave {list(results)}, and the model has {list(names)}"
            )
        results = [results[name] for name in names]
    elif not isinstance(results, list | tuple):
        results = [results]
    return [copy.deepcopy(to_data(result)) for result in results]


@contextmanager
def _refusals() -> Iterator[None]:
    """Turns `NotImplementedError`, and ONNX's `BackendIsNotSupposedToImplementIt`, into `unsupported`."""
    from unittest import SkipTest

    try:
        yield
    except (NotImplementedError, SkipTest) as error:
        failure = failure_from(error)
        raise Failure(
            failure.signature, failure.message, Outcome.UNSUPPORTED, kind=Kind.NO_LOWERING
        ) from None
