"""The test files of iree-test-suites' `onnx_models`: lists of Model Zoo models. They are read, not run."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.cases.models.manifest import Entry
from harness.core.case import Case, Subject
from harness.core.errors import UsageError
from harness.core.files import read_text, reporting_os_errors
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.formats.onnx.handles import OnnxCase
from harness.formats.onnx.model import OnnxModel

_FIXTURE = "compare_between_iree_and_onnxruntime"
_REPOSITORY = "onnxmodelzoo/legacy_models"


@dataclass(frozen=True, kw_only=True)
class ZooTestCase(OnnxCase):
    test_file: Path
    test: str  # as pytest names it in that file
    model: str  # its path in the Model Zoo

    def listed_as(self) -> str:
        return f"{self.test_file.name}::{self.test}"

    def read(self) -> Subject:
        from harness.cases.models.fetch import fetch
        from harness.formats.onnx.reading import read_model

        entry = Entry(name=self.id, hub=_REPOSITORY, revision="main", file=self.model)
        path = next(filter(Path.is_file, self._local_copies()), None) or fetch(entry)
        return Subject(OnnxModel(read_model(path), path), ())

    def _local_copies(self) -> Iterator[Path]:
        """That suite's own pytest run links each model into `artifacts`, under the folder of its task."""
        model = PurePosixPath(self.model)
        for above in self.test_file.parents:
            for folder in model.parents:
                yield above / "artifacts" / "model_zoo" / folder / model.name


class ZooTestsFormat(Format):
    def takes_file(self, path: Path) -> bool:
        if not path.name.endswith("_test.py"):
            return False
        with reporting_os_errors(path, "read"):
            return _FIXTURE.encode() in path.read_bytes()

    def cases(self, path: Path, id: str, options: CaseOptions) -> list[Case]:
        try:
            tests = dict(_tests(ast.parse(read_text(path))))
        except (SyntaxError, ValueError, KeyError, AttributeError) as error:
            raise UsageError(f"{path}: cannot be read as a list of models: {error}") from None
        stems = [PurePosixPath(model).stem for model in tests.values()]
        names = [stem if stems.count(stem) == 1 else f"{stem}-{number}" for number, stem in enumerate(stems)]
        return [
            ZooTestCase(
                id=f"{id.removesuffix('.py')}/{name}",
                target=f"{path}::{name}",
                test_file=path,
                test=test,
                model=model,
                options=options,
            )
            for name, (test, model) in zip(names, tests.items(), strict=True)
        ]


def _tests(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each test's name, and the `model_url` that it passes."""
    assignments = (node for node in tree.body if isinstance(node, ast.Assign))
    known = {
        ast.unparse(n.targets[0]): n.value.value for n in assignments if isinstance(n.value, ast.Constant)
    }
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
        for call in (call for call in calls if ast.unparse(call.func) == _FIXTURE):
            url = (
                next((given.value for given in call.keywords if given.arg == "model_url"), None)
                or call.args[0]
            )
            parameters = list(_parameters(function))
            if not parameters:
                yield function.name, _string(url, known)
            for name, value in parameters:
                yield f"{function.name}[{value}]", _string(url, known | {name: value})


def _parameters(function: ast.FunctionDef) -> Iterator[tuple[str, str]]:
    for mark in function.decorator_list:
        if isinstance(mark, ast.Call) and ast.unparse(mark.func).endswith("parametrize"):
            for item in getattr(mark.args[1], "elts", ()):
                value = item.args[0] if isinstance(item, ast.Call) else item
                yield ast.literal_eval(mark.args[0]), ast.literal_eval(value)


def _string(node: ast.expr, known: Mapping[str, object]) -> str:
    """The value of a sum of literals and names."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _string(node.left, known) + _string(node.right, known)
    return str(known[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node))
