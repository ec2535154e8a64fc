"""The MLIR and the data that a failure leaves behind, and their form in a bug report."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from iree.compiler import ir

from harness.backends.mlir.base import Module, Target
from harness.core.backend import Check, Repro
from harness.core.case import Data
from harness.core.compare import bounds_for
from harness.core.dtypes import BY_NAME, signless_name
from harness.core.files import link_or_copy, read_text, write_atomically
from harness.core.specimen import SMALL_CONSTANT
from harness.formats.mlir import mlir_files
from harness.formats.mlir.convention import Scalar, value_type

IR_FOLDER = "ir"
REPRO = "repro.mlir"
_MODULE = "module.mlir*"
_MAX_INLINE = 64  # elements
_MAX_TO_PASTE = 40_000  # characters; GitHub takes 65,536 in an issue
_MAX_TO_READ_BYTES = 1 << 20  # with locations
_DATA_FILES = ("input_*.bin", "expected_output_*.bin", "flag_*", "parameters_*")
_DATA_FILE = re.compile(r"(--(?:input|expected_output)=(?:\d+x)*(i1|i8|i16|i32|i64|f16|f32|f64)=)@(\w+\.bin)")
_DUMP_HEADING = re.compile(rb"// -+// IR Dump After ([\w.-]{1,80})")


def write_artifacts(
    target: Target,
    module: Module,
    folder: Path,
    inputs: Sequence[Data] | None,
    expected: Sequence[Data] | None,
) -> list[list[str]]:
    if not any(folder.glob(_MODULE)):
        mlir_files.portable_copy(module.path, folder)
    checks = [
        Check(value, *bounds_for(value, None)) for value in expected or () if isinstance(value, np.ndarray)
    ]
    return stock_commands(
        target, module, folder, inputs, checks if len(checks) == len(expected or ()) else ()
    )


def stock_commands(
    target: Target, module: Module, folder: Path, inputs: Sequence[Data] | None, checks: Sequence[Check]
) -> list[list[str]]:
    """The commands that compile and, with `inputs`, run and compare.

    Empty if stock tools cannot do all of that.
    """
    if not (compile_command := target.compile_command(_module_in(folder))):
        return []
    if inputs is None:
        return [compile_command]
    try:
        arguments = module.convention.pack(inputs)
    except Exception:  # inputs that cannot be passed are the run stage's to report
        return []
    returned = [_as_returned(*pair) for pair in zip(checks, module.result_types, strict=False)]
    if None in returned or len(checks) != len(module.result_types):
        if any(check.wrong for check in checks):
            return []
        returned = []
    run_commands = target.run_commands(folder, module, arguments, [check for check in returned if check])
    return run_commands and [compile_command, *run_commands]


def _as_returned(check: Check, result_type: str) -> Check | None:
    """In the form that the module gives: our lowering keeps narrow types in bytes. None if there is none."""
    declared, seen = value_type(result_type), check.expected if check.actual is None else check.actual
    if declared is None or (dtype := BY_NAME.get(seen.dtype.name)) is None:
        return None
    if signless_name(declared.dtype) != signless_name(seen.dtype):
        if signless_name(declared.dtype) != dtype.mlir or seen.dtype != check.expected.dtype:
            return None
        actual = None if check.actual is None else dtype.stored(check.actual)
        return replace(check, expected=dtype.stored(check.expected), actual=actual)
    return replace(check, expected=check.expected.view(Scalar)) if declared.scalar else check


def dump_ir(target: Target, folder: Path) -> None:
    """Writes a numbered file for each run of a pass. What the compiler says last ends the last file."""
    (passes := folder / IR_FOLDER).mkdir(exist_ok=True)
    target.dump_ir(_module_in(folder), whole := folder / "ir.partial")
    numbers, name = itertools.count(1), "00000-start"

    def file_name(line: bytes) -> str:
        nonlocal name
        if heading := _DUMP_HEADING.match(line):
            name = f"{next(numbers):05}-{heading[1].decode()}"
        return name

    with whole.open("rb") as dump:
        for stem, lines in itertools.groupby(dump, file_name):
            with (passes / f"{stem}.mlir").open("wb") as file:
                file.writelines(lines)
    whole.unlink()


def write_repro(artifacts: Path, commands: str, folder: Path) -> Repro:
    source = _module_in(artifacts)
    write_atomically(
        folder / REPRO, read_text(source) if source.suffix == ".mlir" else mlir_files.as_text(source)
    )
    data = sorted(file for pattern in _DATA_FILES for file in artifacts.glob(pattern))
    for file in data:
        (folder / file.name).unlink(missing_ok=True)
        link_or_copy(file, folder / file.name)
    commands = commands.replace(source.name, REPRO)
    to_paste = _DATA_FILE.sub(lambda match: _inlined(match, folder), commands)
    attachments = tuple(file.name for file in data if file.name in to_paste)
    return Repro(commands, to_paste, REPRO, *_listing(folder / REPRO), attachments)


def _module_in(folder: Path) -> Path:
    return next(folder.glob(_MODULE))


def _inlined(argument: re.Match[str], folder: Path) -> str:
    """A small tensor's values in place of its file, so that the report needs no attachments."""
    flag, element, file = argument.groups()
    values = np.fromfile(folder / file, f"{element[0]}{max(int(element[1:]) // 8, 1)}")
    if values.size > _MAX_INLINE or not np.isfinite(values).all():
        return argument[0]
    return flag + ",".join(map(str, values))


def _listing(repro: Path) -> tuple[str, bool]:
    """The text for a bug report, and whether large constants are left out. Empty if even that is too long.

    It has no locations, which hold the user's paths.
    """
    try:
        module = mlir_files.parse(repro).operation
    except ir.MLIRError:  # of a dialect that only the config's own compiler has
        whole = short = read_text(repro)
    else:
        small = repro.stat().st_size <= _MAX_TO_READ_BYTES
        whole = str(module.get_asm(**mlir_files.NOTHING_ELIDED)) if small else ""
        short = str(
            module.get_asm(large_elements_limit=SMALL_CONSTANT, large_resource_limit=16 * SMALL_CONSTANT)
        )
    if 0 < len(whole) <= _MAX_TO_PASTE:
        return whole, False
    return (short, True) if len(short) <= _MAX_TO_PASTE else ("", False)
