"""Case folders: a module, with its data named by `iree-run-module` flags or in numbered `.npy` files."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from iree.compiler import ir

from harness.core.case import DataSet, Tolerance
from harness.core.errors import LoadError
from harness.core.files import link_or_copy, read_text, write_atomically
from harness.core.options import scoped_archive
from harness.formats.mlir.arrays import fitted, read_arrays, read_values, written_value
from harness.formats.mlir.editing import parse_text
from harness.formats.mlir.handles import (
    ARCHIVE_SUFFIXES,
    IREE_FLAGS_FILE,
    MODEL_FILES,
    InMemoryMlirCase,
    MlirFormat,
)
from harness.formats.mlir.model import MlirModel
from harness.formats.mlir.reading import read_source
from harness.formats.mlir.signature import outline, signature_of
from harness.formats.onnx.layout import role_of

_FLAG = re.compile(r"""--(\w+)=(["']?)(.*)\2""", re.DOTALL)
_READ = ("input", "expected_output", "function", "parameters")
_LEFT_TO_THE_CONFIG = re.compile(r"module|device|expected_\w+_threshold")


@dataclass(frozen=True)
class Stored:
    """What a case's files say, before it is held against the module."""

    module: Path
    data_sets: Sequence[DataSet] = ()
    entry: str = ""
    parameters: tuple[tuple[str, Path], ...] = ()
    tolerance: Tolerance | None = None
    remarks: Sequence[str] = ()
    where: Path | None = None  # what messages about the data name


def read_case_folder(folder: Path) -> Stored:
    modules = sorted(path for path in folder.iterdir() if path.suffix in MlirFormat.suffixes)
    named = [folder / name for name in MODEL_FILES if (folder / name).exists()]
    module = (named or (modules if len(modules) == 1 else [folder / MODEL_FILES[0]]))[0]
    if files := sorted(folder.glob(IREE_FLAGS_FILE.replace(".", "*."))):
        found = [read_flags(module, read_text(file, LoadError).splitlines(), file) for file in files]
        if len({(each.entry, each.parameters) for each in found}) > 1:
            raise LoadError(f"{folder}: its flag files differ in --function or --parameters")
        stored = replace(found[0], data_sets=[data for each in found for data in each.data_sets])
    else:
        data = DataSet(_numbered(folder, "input"), _numbered(folder, "output") or None)
        stored = Stored(module, [data], where=folder)
    unread = MlirFormat().stored_outputs(sorted(path.name for path in folder.iterdir()))
    if unread and all(data.expected is None for data in stored.data_sets):
        raise LoadError(
            f"{folder / unread[0]}: is not read. If it holds expected outputs, give it as --expected_output "
            f"in {IREE_FLAGS_FILE}; if not, move it"
        )
    return stored


def archives_beside(path: Path) -> list[Path]:
    """The parameter archives in a case folder, or those with the name of a module's file."""
    found = path.iterdir() if path.is_dir() else map(path.with_suffix, ARCHIVE_SUFFIXES)
    return sorted(file for file in found if file.suffix in ARCHIVE_SUFFIXES and file.is_file())


def _numbered(folder: Path, kind: str) -> list[np.ndarray]:
    roles = ((role_of(file.name), file) for file in folder.glob("*.npy"))
    files = sorted((role[1], file) for role, file in roles if role and role[0] == kind)
    for wanted, (number, file) in enumerate(files):
        if number != wanted:
            raise LoadError(f"{file}: stands where {kind}_{wanted}.npy should; they count from 0, each once")
    return [array for _, file in files for array in read_arrays(file)]


def read_flags(module: Path, lines: Sequence[str], where: Path) -> Stored:
    """Parses `iree-run-module` flags, one to a line. They are never handed to a program."""
    flags: dict[str, list[str]] = {name: [] for name in _READ}
    for number, line in enumerate(map(str.strip, lines), start=1):
        flag = _FLAG.fullmatch(line)
        if flag and flag[1] in flags:
            flags[flag[1]].append(flag[3])
        elif (
            line
            and not line.startswith(("#", "//"))
            and not (flag and _LEFT_TO_THE_CONFIG.fullmatch(flag[1]))
        ):
            raise LoadError(f"{where}: line {number} is not --{', --'.join(_READ[:-1])} or --{_READ[-1]}")
    inputs, expected = (read_values(flags[name], module.parent, where) for name in _READ[:2])
    return Stored(
        module,
        [DataSet(inputs, expected or None)] if inputs or expected else [],
        "".join(flags["function"][-1:]),
        tuple(scoped_archive(word, module.parent) for word in flags["parameters"]),
        where=where,
    )


def write_case_folder(folder: Path, model: MlirModel, data_sets: Sequence[DataSet]) -> None:
    """`iree-run-module --flagfile` takes the flags too, when it is run in the folder."""
    write_atomically(folder / MODEL_FILES[0], model.text)
    try:
        signature = signature_of(parse_text(model.text), model.entry)
    except ir.MLIRError:
        signature = signature_of(outline(model.text), model.entry)
    common = [f"--function={signature.entry}"]
    for number, (scope, archive) in enumerate(model.parameters):
        link_or_copy(archive, copy := folder / f"parameters_{number}{archive.suffix}")
        common.append(f"--parameters={scope}={copy.name}" if scope else f"--parameters={copy.name}")
    for number, data in enumerate(data_sets or [DataSet(())]):
        lines, suffix = list(common), f"_{number}" if number else ""
        for flag, stem, values, types in (
            ("input", "input", data.inputs, signature.arguments),
            ("expected_output", "output", data.expected or (), signature.results),
        ):
            for i, (value, type_text) in enumerate(zip(values, types, strict=False)):
                file = folder / f"{stem}_{i}{suffix}.bin"
                lines.append(f"--{flag}={written_value(np.asarray(value), type_text, file)}")
        write_atomically(folder / IREE_FLAGS_FILE.replace(".", f"{suffix}."), "\n".join([*lines, ""]))


def case_in(module: Path, commands: str) -> InMemoryMlirCase:
    """The module with the inputs of a stock `iree-run-module` command, which names files beside it."""
    flags = [word for word in shlex.split(commands) if word.startswith(("--input=", "--function="))]
    stored, text = read_flags(module, flags, module), read_source(module)
    types = signature_of(parse_text(text), stored.entry).arguments
    given = zip(stored.data_sets[0].inputs if stored.data_sets else (), types, strict=False)
    inputs = [fitted(np.asarray(value), type_text, str(module)) for value, type_text in given]
    data_sets = [DataSet(inputs)] if flags and len(inputs) == len(types) else []
    return InMemoryMlirCase(id="imported", model=MlirModel(text, stored.entry), data_sets=data_sets)
