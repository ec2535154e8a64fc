"""The MLIR and the data that a failure leaves behind, and their form in a bug report."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from iree.compiler import ir

from harness.backends.mlir.base import Module, Target
from harness.core.backend import Repro
from harness.core.case import Data
from harness.core.files import read_text, write_atomically
from harness.core.specimen import SMALL_CONSTANT
from harness.formats.mlir import mlir_files

IR_DUMP = "ir-after-each-pass.mlir"
REPRO = "repro.mlir"
_MODULE = "module.mlir*"
_MAX_INLINE = 64  # elements
_DATA_FILE = re.compile(r"(--\w+=(?:\d+x)*(i1|i8|i16|i32|i64|f16|f32|f64)=)@(\w+\.bin)")


def write_artifacts(
    target: Target,
    module: Module,
    folder: Path,
    inputs: Sequence[Data] | None,
    expected: Sequence[Data] | None,
) -> list[list[str]]:
    source = next(folder.glob(_MODULE), None) or mlir_files.portable_copy(module.path, folder)
    commands, arguments = [target.compile_command(source)], None
    with suppress(Exception):  # inputs that cannot be passed are the run stage's to report
        arguments = None if inputs is None else module.convention.pack(inputs)
    if arguments is not None:
        tensors = [value for value in expected or () if isinstance(value, np.ndarray)]
        comparable = len(tensors) == len(expected or ()) == len(module.result_types)
        commands.append(target.run_command(folder, module, arguments, tensors if comparable else []))
    return [command for command in commands if command]


def dump_ir(target: Target, folder: Path) -> None:
    target.dump_ir(_module_in(folder), folder / IR_DUMP)


def write_repro(artifacts: Path, commands: str, folder: Path) -> Repro:
    source = _module_in(artifacts)
    write_atomically(
        folder / REPRO, read_text(source) if source.suffix == ".mlir" else mlir_files.as_text(source)
    )
    for data in artifacts.glob("*.bin"):
        shutil.copy(data, folder)
    commands = commands.replace(source.name, REPRO)
    to_paste = _DATA_FILE.sub(lambda match: _inlined(match, folder), commands)
    return Repro(commands, to_paste, REPRO, _elided(folder / REPRO))


def _module_in(folder: Path) -> Path:
    return next(folder.glob(_MODULE))


def _inlined(argument: re.Match[str], folder: Path) -> str:
    """A small tensor's values in place of its file, so that the report needs no attachments."""
    flag, element, file = argument.groups()
    values = np.fromfile(folder / file, f"{element[0]}{max(int(element[1:]) // 8, 1)}")
    if values.size > _MAX_INLINE or not np.isfinite(values).all():
        return argument[0]
    return flag + ",".join(map(str, values))


def _elided(repro: Path) -> str:
    """Without large constants, and without locations, which hold the user's paths."""
    try:
        module = mlir_files.parse(repro)
    except ir.MLIRError:  # of a dialect that only the config's own compiler has
        return read_text(repro)
    limits = {"large_elements_limit": SMALL_CONSTANT, "large_resource_limit": 16 * SMALL_CONSTANT}
    return str(module.operation.get_asm(**limits))
