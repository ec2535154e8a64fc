"""Reading a model, and saying what is wrong with a broken one."""

from __future__ import annotations

import graphlib
import os
import re
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError

from harness.core.errors import LoadError
from harness.core.files import read_text
from harness.core.text import one_line
from harness.formats.onnx import graphs
from harness.formats.onnx.external_files import data_folders
from harness.formats.onnx.layout import TEXT_SUFFIX
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.values import LFS_MESSAGE, LFS_POINTER

MOST_NESTING = 31  # protobuf reads messages 100 deep, and a graph in a graph takes three
_TOO_DEEP = (
    f"its graphs are nested too deeply; the limit is {MOST_NESTING} levels of If, Loop or Scan, "
    "which is all that protobuf reads"
)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LoadError(f"{path}: cannot be read: {error.strerror}") from None


def read_model(path: Path) -> onnx.ModelProto:
    """External data is checked, but stays on disk. Raises LoadError."""
    return parse_model(read_bytes(path), str(path), path)


def open_model(path: Path) -> OnnxModel:
    """onnx and onnxruntime refuse external data behind a link, so the model gets to name the real files."""
    if path.suffix.lower() == TEXT_SUFFIX:
        return OnnxModel(_read_text_model(path))
    proto = read_model(path)
    entries = [
        entry
        for tensor in graphs.all_tensors(proto)
        if tensor.data_location == onnx.TensorProto.EXTERNAL
        for entry in tensor.external_data
        if entry.key == "location"
    ]
    if not entries:
        return OnnxModel(proto, path)
    files = {name: (path.parent / name).resolve() for name in {entry.value for entry in entries}}
    folder = Path(os.path.commonpath([file.parent for file in files.values()]))
    for entry in entries:
        entry.value = files[entry.value].relative_to(folder).as_posix()
    return OnnxModel(proto, folder / path.name)


def _read_text_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.parser.parse_model(read_text(path, LoadError))
    except onnx.parser.ParseError as error:
        place, *_, cause = error.args[0].decode(errors="replace").splitlines()
        raise LoadError(f"{path}: is not ONNX text: {one_line(cause, 200)} {place}") from None
    except DecodeError:
        raise LoadError(f"{path}: {_TOO_DEEP}") from None
    return parse_model(model.SerializeToString(), str(path))


def parse_model(raw: bytes, where: str, path: Path | None = None) -> onnx.ModelProto:
    if not raw:
        raise LoadError(f"{where}: the file is empty")
    if raw.startswith(LFS_POINTER):
        raise LoadError(f"{where}: {LFS_MESSAGE}")
    try:
        model = onnx.ModelProto.FromString(raw)
    except DecodeError as error:
        if re.search("MaxDepth|nesting", str(error)):
            raise LoadError(f"{where}: {_TOO_DEEP}") from None
        raise LoadError(f"{where}: is cut off (truncated), corrupt or not an ONNX model") from None
    if model.ir_version in (1, 2) and not model.opset_import:  # opsets came with IR version 3
        model.opset_import.add(version=1)
        model.ir_version = 3
    for missing, present in (("graph", model.HasField("graph")), ("opset", model.opset_import)):
        if not present:
            raise LoadError(f"{where}: has no {missing}, so it is cut off (truncated) or not an ONNX model")
    if not model.graph.output:
        raise LoadError(f"{where}: the graph has no outputs, so there is nothing to check")
    _check_types(model.graph, where)
    _check_functions(model, where)
    _order_nodes(model.graph, set(), where)
    for tensor in graphs.all_tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            _check_external_data(tensor, path, where)
    return model


def _check_types(graph: onnx.GraphProto, where: str) -> None:
    known = {0, *onnx.helper.get_all_tensor_dtypes()}
    for value in (*graph.input, *graph.output):
        if (code := value.type.tensor_type.elem_type) not in known:
            raise LoadError(
                f"{where}: '{value.name}' has element type {code}, unknown to onnx {onnx.__version__}"
            )


def _check_functions(model: onnx.ModelProto, where: str) -> None:
    calls = {
        (function.domain, function.name, function.overload): {
            (node.domain, node.op_type, node.overload) for node in graphs.nested_nodes(function.node)
        }
        for function in model.functions
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        chain = " -> ".join(name for _, name, _ in error.args[1])
        raise LoadError(
            f"{where}: the model is cyclic: its functions call each other in a cycle, {chain}"
        ) from None


def _order_nodes(graph: onnx.GraphProto, outer: set[str], where: str) -> None:
    """Nodes that are merely out of order are sorted, since onnxruntime takes such models too."""
    given = {value.name for value in graph.input} | graphs.initializer_names(graph)
    nodes = list(graph.node)
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise LoadError(
                    f"{where}: '{name}' is defined twice, the second time by {_label(node, index)}"
                )
            producers[name] = index
    visible = outer | given | producers.keys()
    needs: dict[int, list[int]] = {}
    for index, node in enumerate(nodes):
        read = graphs.names_read(node)
        if undefined := read - visible:
            raise LoadError(f"{where}: {_label(node, index)} reads '{min(undefined)}', which nothing defines")
        needs[index] = sorted(producers[name] for name in read if name in producers)
        for subgraph in graphs.subgraphs(node):
            _order_nodes(subgraph, read, where)
    for value in graph.output:
        if value.name not in visible:
            raise LoadError(f"{where}: nothing defines the output '{value.name}'")
    if all(earlier < index for index in needs for earlier in needs[index]):
        return
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        chain = " -> ".join(_label(nodes[index], index) for index in error.args[1][:8])
        raise LoadError(f"{where}: the graph is cyclic: it has a cycle through {chain}") from None
    del graph.node[:]
    graph.node.extend(nodes[index] for index in order)


def _label(node: onnx.NodeProto, index: int) -> str:
    return node.name or f"{node.op_type}#{index}"


def _check_external_data(tensor: onnx.TensorProto, model_path: Path | None, where: str) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"{where}: the external data of '{tensor.name}', {location!r},"
    if model_path is None or not location or "\0" in location:
        raise LoadError(f"{subject} cannot be found")
    file = Path(os.path.realpath(model_path.parent / location))
    if os.path.isabs(location) or not any(map(file.is_relative_to, data_folders(model_path))):
        raise LoadError(f"{subject} is outside the model's folder, or not given relative to it")
    if not file.is_file():
        raise LoadError(f"{subject} is missing")
    offset, length = entries.get("offset") or "0", entries.get("length") or "0"
    if not (offset.isdecimal() and length.isdecimal()):
        raise LoadError(f"{subject} has the bad offset or length {offset}, {length}")
    size, needed = file.stat().st_size, int(offset) + int(length)
    if size < 1024 and read_bytes(file).startswith(LFS_POINTER):
        raise LoadError(f"{subject} {LFS_MESSAGE}")
    if size < needed:
        raise LoadError(f"{subject} is cut off (truncated): it has {size} bytes of the {needed} needed")
