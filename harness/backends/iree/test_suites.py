"""The JSON5 config files of iree-test-suites' `onnx_ops`: flags, skips and expected failures."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import json5

from harness.backends.mlir.backend import MlirBackend
from harness.core.config import CaseLists, Config, check_name
from harness.core.errors import UsageError
from harness.core.files import read_text
from harness.core.schema import validate


@dataclass(frozen=True)
class _ConfigFile:
    config_name: str
    iree_compile_flags: tuple[str, ...]
    iree_run_module_flags: tuple[str, ...]
    skip_compile_tests: tuple[str, ...] = ()
    skip_run_tests: tuple[str, ...] = ()
    expected_compile_failures: tuple[str, ...] = ()
    expected_run_failures: tuple[str, ...] = ()


def read_config(path: Path) -> Config:
    try:
        file = validate(json5.loads(read_text(path)), _ConfigFile, path)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON5: {error}") from None
    check_name(file.config_name, path)
    run_flags = dict(flag.partition("=")[::2] for flag in file.iree_run_module_flags)
    if other := [flag for flag in run_flags if flag != "--device" and not flag.startswith("--expected_")]:
        raise UsageError(f"{path}: of iree_run_module_flags only --device is supported, not {other[0]}")
    lists = (
        file.skip_compile_tests,
        file.skip_run_tests,
        file.expected_compile_failures,
        file.expected_run_failures,
    )
    names = (frozenset(test.rstrip("/").rpartition("/")[2] for test in tests) for tests in lists)
    backend = MlirBackend(
        "upstream", "iree", file.iree_compile_flags, device=run_flags.get("--device", "local-task")
    )
    return Config(file.config_name, "mlir", backend, f"from {path.name}", lists=CaseLists(*names))
