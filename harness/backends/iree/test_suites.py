"""The JSON5 config files of iree-test-suites' `onnx_ops`: flags, skips and expected failures."""

from __future__ import annotations

from pathlib import Path

import json5

from harness.backends.config import CaseLists, Config, check_name
from harness.core.errors import UsageError
from harness.core.schema import check_keys, decode_text

_FLAG_KEYS = ("iree_compile_flags", "iree_run_module_flags")
_CASE_KEYS = ("skip_compile_tests", "skip_run_tests", "expected_compile_failures", "expected_run_failures")


def read_config(path: Path) -> Config:
    try:
        table = json5.loads(decode_text(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path}: not valid JSON5: {error}") from None
    if not isinstance(table, dict):
        raise UsageError(f"{path}: expected an object with config_name and {' and '.join(_FLAG_KEYS)}")
    check_keys(table, ("config_name", *_FLAG_KEYS, *_CASE_KEYS), path)
    if not isinstance(table.get("config_name"), str) or not all(key in table for key in _FLAG_KEYS):
        raise UsageError(f"{path}: needs config_name, {' and '.join(_FLAG_KEYS)}")
    check_name(table["config_name"], str(path))
    for key in (*_FLAG_KEYS, *_CASE_KEYS):
        if not isinstance(table.get(key, []), list) or not all(
            isinstance(v, str) for v in table.get(key, [])
        ):
            raise UsageError(f"{path}: {key} must be a list of strings")
    run_flags = dict(flag.partition("=")[::2] for flag in table["iree_run_module_flags"])
    if other := [flag for flag in run_flags if flag != "--device" and not flag.startswith("--expected_")]:
        raise UsageError(f"{path}: of iree_run_module_flags only --device is supported, not {other[0]}")
    names = (
        frozenset(test.rstrip("/").rpartition("/")[2] for test in table.get(key, ())) for key in _CASE_KEYS
    )
    return Config(
        table["config_name"],
        frontend="upstream",
        target="iree",
        description=f"from {path.name}",
        own_flags=tuple(table["iree_compile_flags"]),
        device=run_flags.get("--device", "local-task"),
        lists=CaseLists(*names),
    )
