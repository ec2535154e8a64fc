"""Commands for IREE's stock tools that show what the harness saw."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.backends.mlir.base import Module
from harness.core.backend import Check
from harness.core.dtypes import signless_name
from harness.core.files import link_or_copy
from harness.formats.mlir.convention import Scalar

_WITH_THRESHOLD = ("f16", "bf16", "f32", "f64")  # `iree-run-module` compares any other type byte by byte
_SPELLINGS = {"complex<f32>": "cf64", "complex<f64>": "cf128"}
_LARGEST_THRESHOLD = 1e38  # its flags are floats


def compile_command(program: str, source: Path, flags: Sequence[str]) -> list[str]:
    """The `iree-compile` command.

    A file that a flag names, such as a tuning spec, is copied beside the source.
    """
    command = [program, str(source)]
    for number, flag in enumerate(flags):
        name, _, value = flag.partition("=")
        if os.path.isfile(value) and not os.access(value, os.X_OK):
            flag = f"{name}={shutil.copyfile(value, source.with_name(f'flag_{number}_{Path(value).name}'))}"
        command.append(flag)
    return [*command, "-o", str(source.with_name("module.vmfb"))]


def run_commands(
    program: str,
    folder: Path,
    module: Module,
    device: str,
    inputs: Sequence[np.ndarray],
    checks: Sequence[Check],
) -> list[list[str]]:
    """Writes the data to `folder`. Empty if the tool cannot take the inputs, or would miss a wrong output."""
    if not all(signless_name(array.dtype) for array in inputs):
        return []
    wrong = [number for number, check in enumerate(checks) if check.wrong]
    # Its thresholds are for all outputs at once, so where some are wrong, only those are compared.
    compared = {n: checks[n] for n in wrong or range(len(checks)) if _is_judged_alike(checks[n])}
    if len(compared) < len(wrong):
        return []
    run = [program, f"--module={folder / 'module.vmfb'}", f"--device={device}"]
    run.append(f"--function={module.entry}")
    for number, (scope, archive) in enumerate(module.parameters):
        if not (copy := folder / f"parameters_{number}{archive.suffix}").exists():
            link_or_copy(archive, copy)
        run.append(f"--parameters={scope}={copy}" if scope else f"--parameters={copy}")
    run += [f"--input={_value(array, folder / f'input_{number}.bin')}" for number, array in enumerate(inputs)]
    files = [folder / f"expected_output_{number}.bin" for number in range(len(checks))]
    values = {number: _value(check.expected, files[number]) for number, check in compared.items()}
    for number in (number for number in wrong if _cannot_be_printed(checks[number])):
        output = folder / f"output_{number}.bin"
        run += [f"--output=@{output}" if each == number else "--output=" for each in range(len(checks))]
        return [run, ["cmp", str(output), str(files[number])]]
    if values:
        run += [f"--expected_output={values.get(number, '(ignored)')}" for number in range(len(checks))]
    return [[*run, *_thresholds(list(compared.values()))]]


def _value(array: np.ndarray, file: Path) -> str:
    if isinstance(array, Scalar):
        return str(array.item() + 0)
    element = str(signless_name(array.dtype))
    file.write_bytes(array.tobytes())
    shape = "x".join([*map(str, array.shape), _SPELLINGS.get(element, element)])
    return f"{shape}=@{file}" if array.size else f"{shape}="


def _thresholds(checks: Sequence[Check]) -> list[str]:
    """The tightest of the outputs' tolerances if they are wrong, and the widest if they are right."""
    floats = [check for check in checks if signless_name(check.expected.dtype) in _WITH_THRESHOLD]
    if not floats:
        return []
    pick = min if floats[0].wrong else max
    flags = [f"--expected_rtol={pick(check.rtol for check in floats):g}"]
    for element in _WITH_THRESHOLD:
        if bounds := [check.atol for check in floats if signless_name(check.expected.dtype) == element]:
            flags.append(f"--expected_{element}_threshold={min(pick(bounds), _LARGEST_THRESHOLD):g}")
    return flags


def _cannot_be_printed(check: Check) -> bool:
    """Whether the tool cannot show this difference.

    Where two float8 tensors differ, `iree-run-module` ends with a bare OUT_OF_RANGE.
    """
    return check.actual is not None and check.actual.dtype.name.startswith("float8")


def _is_judged_alike(check: Check) -> bool:
    """Whether the tool's comparison comes to the harness's answer."""
    got, want, element = check.actual, check.expected, signless_name(check.expected.dtype)
    if element is None or (isinstance(want, Scalar) and want.dtype.kind == "f"):  # compared exactly
        return False
    if got is None:
        return element not in _SPELLINGS
    if got.shape != want.shape or got.itemsize != want.itemsize:
        return not _cannot_be_printed(check) or got.nbytes != want.nbytes
    if element in _WITH_THRESHOLD and got.dtype == want.dtype:
        with np.errstate(all="ignore"):
            same = np.allclose(got.astype(float), want.astype(float), check.rtol, check.atol, equal_nan=True)
    else:  # it knows no signs, and takes some types of one width for each other
        same = got.tobytes() == want.tobytes()
    return same != check.wrong
