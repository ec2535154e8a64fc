"""Case folders: `model.onnx` and `test_data_set_N/{input,output}_I.pb`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import onnx

from harness.core.case import Data, DataSet, Subject
from harness.core.errors import LoadError
from harness.formats.onnx import graphs
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.reading import read_bytes, read_model
from harness.formats.onnx.values import check_inputs, parse_value, serialize_value


def read_case_folder(folder: Path) -> Subject:
    models = list(folder.glob("*.onnx"))
    path = models[0] if len(models) == 1 else folder / "model.onnx"  # the model zoo uses other names
    model = read_model(path)
    sets = sorted(filter(Path.is_dir, folder.glob("test_data_set_*")), key=lambda p: (len(p.name), p.name))
    return Subject(OnnxModel(model, path), [_read_data_set(entry, model.graph) for entry in sets])


def _read_data_set(folder: Path, graph: onnx.GraphProto) -> DataSet:
    declared = graphs.runtime_inputs(graph)
    inputs = _read_values(folder, "input", declared)
    check_inputs(inputs, declared, str(folder))
    has_outputs = any(folder.glob("output*"))
    return DataSet(inputs, _read_values(folder, "output", list(graph.output)) if has_outputs else None)


def _read_values(folder: Path, role: str, declared: Sequence[onnx.ValueInfoProto]) -> list[Data]:
    files = [folder / f"{role}_{index}.pb" for index in range(len(declared))]
    present = {file for file in folder.iterdir() if re.fullmatch(rf"{role}_\d+\.pb", file.name)}
    for state, odd in (("is missing", set(files) - present), ("is one too many", present - set(files))):
        if odd:
            raise LoadError(f"{min(odd)} {state}: the model has {len(declared)} {role}s")
    pairs = zip(files, declared, strict=True)
    named = [parse_value(read_bytes(file), info.type, str(file)) for file, info in pairs]
    by_name = dict(named)
    if len(by_name) == len(declared) and by_name.keys() == {info.name for info in declared}:
        return [by_name[info.name] for info in declared]
    return [value for _, value in named]


def write_case_folder(
    folder: Path, model: onnx.ModelProto, data_sets: Sequence[DataSet] = (), *, base_dir: Path | None = None
) -> Path:
    """Replaces any case in `folder`. External data, found in `base_dir`, is copied into one file."""
    folder.mkdir(parents=True, exist_ok=True)
    if base_dir is not None and any(
        map(onnx.external_data_helper.uses_external_data, graphs.all_tensors(model))
    ):
        model = _with_own_data(model, base_dir, folder / "model.data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for stale in folder.glob("test_data_set_*"):
        shutil.rmtree(stale)
    for number, data_set in enumerate(data_sets):
        target = folder / f"test_data_set_{number}"
        target.mkdir()
        _write_values(target, "input", data_set.inputs, graphs.runtime_inputs(model.graph))
        if data_set.expected is not None:
            _write_values(target, "output", data_set.expected, list(model.graph.output))
    return folder


def _write_values(
    folder: Path, role: str, values: Sequence[Data], declared: list[onnx.ValueInfoProto]
) -> None:
    for index, (value, info) in enumerate(zip(values, declared, strict=True)):
        (folder / f"{role}_{index}.pb").write_bytes(serialize_value(value, info))


def _with_own_data(model: onnx.ModelProto, base_dir: Path, file: Path) -> onnx.ModelProto:
    model = graphs.copied(model)
    partial = file.with_suffix(".partial")  # `file` may be the very one that is being read
    with partial.open("wb") as out:
        for tensor in filter(onnx.external_data_helper.uses_external_data, graphs.all_tensors(model)):
            entries = {entry.key: entry.value for entry in tensor.external_data}
            with (base_dir / entries["location"]).open("rb") as source:
                source.seek(int(entries.get("offset") or 0))
                data = source.read(int(entries.get("length") or -1))
            out.write(bytes(-out.tell() % 64))
            del tensor.external_data[:]
            for key, value in (("location", file.name), ("offset", out.tell()), ("length", len(data))):
                tensor.external_data.add(key=key, value=str(value))
            out.write(data)
    partial.replace(file)
    return model
