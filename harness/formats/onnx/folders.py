"""Case folders: `model.onnx` and `test_data_set_N/{input,output}_I.pb`."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

from harness.core.case import Data, DataSet, Subject
from harness.core.errors import LoadError
from harness.formats.onnx import graphs
from harness.formats.onnx.inputs import read_value
from harness.formats.onnx.layout import SUFFIXES, holds_data, is_data_set, looks_like_outputs, role_of
from harness.formats.onnx.reading import open_model, read_bytes
from harness.formats.onnx.values import check_inputs, parse_value, serialize_value


def read_case_folder(folder: Path) -> Subject:
    """Raises LoadError rather than pass over stored outputs, which might be the ones that differ."""
    entries = _entries(folder)
    models = [entry for entry in entries if entry.suffix.lower() in SUFFIXES]
    path = models[0] if len(models) == 1 else folder / "model.onnx"  # the model zoo uses other names
    opened = open_model(path)
    model = opened.proto
    inner = sorted(filter(Path.is_dir, entries), key=lambda entry: (len(entry.name), entry.name))
    sets = [entry for entry in inner if is_data_set(entry.name)]
    # Arrays beside the model may be meant for `--input`, so only outputs or `.pb` files make a data set.
    beside = [
        entry
        for entry in entries
        if (role := role_of(entry.name)) and (role[0] == "output" or entry.suffix != ".npy")
    ]
    data_sets = [_read_data_set(each, model.graph) for each in (*sets, *([folder] if beside else []))]
    for other in (entry for entry in inner if entry not in sets and not any(entry.glob("*.onnx"))):
        _refuse(
            (file for file in _entries(other) if file.suffix == ".pb" and looks_like_outputs(file.name)),
            "its folder test_data_set_N",
        )
    if not any(data.expected is not None for data in data_sets):
        _refuse(
            (entry for entry in entries if looks_like_outputs(entry.name)), "it test_data_set_0/output_N.pb"
        )
    return Subject(opened, data_sets)


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def _refuse(unread: Iterable[Path], better: str) -> None:
    for file in unread:
        raise LoadError(f"{file}: is not read. If it holds expected outputs, call {better}; if not, move it")


def _read_data_set(folder: Path, graph: onnx.GraphProto) -> DataSet:
    files: dict[str, dict[int, Path]] = {"input": {}, "output": {}}
    others = []
    for file in _entries(folder):
        if (found := role_of(file.name)) is None:
            others.append(file)
        elif (first := files[found[0]].setdefault(found[1], file)) != file:
            raise LoadError(f"{file}: is not read, as {first.name} is {found[0]} {found[1]} too; keep one")
    declared = graphs.runtime_inputs(graph)
    if declared and not files["input"] and not is_data_set(folder.name):
        _refuse(files["output"].values(), "the inputs that they are for input_N.pb, in the same folder")
    inputs = _read_values(folder, "input", files["input"], declared)
    check_inputs(inputs, declared, str(folder))
    if files["output"]:
        return DataSet(inputs, _read_values(folder, "output", files["output"], list(graph.output)))
    if is_data_set(folder.name):
        _refuse((file for file in others if holds_data(file.name) or file.is_dir()), "it output_N.pb")
    return DataSet(inputs)


def _read_values(
    folder: Path, role: str, files: dict[int, Path], declared: Sequence[onnx.ValueInfoProto]
) -> list[Data]:
    count = f"the model has {len(declared)} {role}s"
    if missing := [index for index in range(len(declared)) if index not in files]:
        raise LoadError(f"{folder / f'{role}_{missing[0]}.pb'} is missing: {count}")
    if extra := [file for index, file in files.items() if index >= len(declared)]:
        raise LoadError(f"{extra[0]} is one too many: {count}")
    named = [
        parse_value(read_bytes(file), info.type, str(file))
        if (file := files[index]).suffix.lower() == ".pb"
        else (info.name, read_value(file, info))
        for index, info in enumerate(declared)
    ]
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
