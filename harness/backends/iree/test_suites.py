"""The config files of iree-test-suites: flags, skips and expected failures."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import json5

from harness.backends.mlir.backend import MlirBackend
from harness.core.config import CaseLists, Config, check_name
from harness.core.errors import UsageError
from harness.core.files import read_text
from harness.core.schema import validate

_MODELS_OPSET = 17  # `onnx_models` has the importer convert each model to this one
_Outcome = Literal["pass", "skip", "fail-import", "fail-compile", "fail-run"]


@dataclass(frozen=True)
class _ConfigFile:
    config_name: str
    iree_compile_flags: tuple[str, ...]
    iree_run_module_flags: tuple[str, ...]
    skip_compile_tests: tuple[str, ...] = ()
    skip_run_tests: tuple[str, ...] = ()
    expected_compile_failures: tuple[str, ...] = ()
    expected_run_failures: tuple[str, ...] = ()
    tests_and_expected_outcomes: dict[str, _Outcome] | None = None  # `onnx_models` has this in place of lists
    # `torch_ops` holds times to these. The harness does not.
    golden_times_ms: dict[str, float] = field(default_factory=dict)
    tolerance_factor: float = 1.1


@dataclass(frozen=True)
class _Expected:
    """The tests of `onnx_models` from which a config expects one of `wanted`."""

    outcomes: dict[str, str]
    wanted: tuple[str, ...]

    def __contains__(self, name: object) -> bool:
        return self.outcomes.get(str(name), self.outcomes.get("default", "skip")) in self.wanted


def read_config(path: Path) -> Config:
    try:
        file = validate(json5.loads(read_text(path)), _ConfigFile, path)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON5: {error}") from None
    check_name(file.config_name, path)
    run_flags = dict(flag.partition("=")[::2] for flag in file.iree_run_module_flags)
    if other := [flag for flag in run_flags if flag != "--device" and not flag.startswith("--expected_")]:
        raise UsageError(f"{path}: of iree_run_module_flags only --device is supported, not {other[0]}")
    device = run_flags.get("--device", "local-task")
    opset = 0 if file.tests_and_expected_outcomes is None else _MODELS_OPSET
    backend = MlirBackend("upstream", "iree", file.iree_compile_flags, device=device, opset_version=opset)
    return Config(file.config_name, "mlir", backend, f"from {path.name}", lists=_lists(file))


def _lists(file: _ConfigFile) -> CaseLists:
    if file.tests_and_expected_outcomes is not None:
        outcomes: dict[str, str] = {
            re.sub(r"^[^:]*/", "", test): outcome
            for test, outcome in file.tests_and_expected_outcomes.items()
        }
        kinds = (("skip",), (), ("fail-import", "fail-compile"), ("fail-run",))
        return CaseLists(*(_Expected(outcomes, wanted) for wanted in kinds))
    lists = (
        file.skip_compile_tests,
        file.skip_run_tests,
        file.expected_compile_failures,
        file.expected_run_failures,
    )
    # A case of `onnx_ops` goes by its folder's name, and one of `torch_ops` by that and the name above it.
    paths = ([test.rstrip("/").split("/") for test in tests] for tests in lists)
    return CaseLists(*(frozenset("/".join(parts[-n:]) for parts in each for n in (1, 2)) for each in paths))
