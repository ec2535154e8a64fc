"""The `onnxruntime` backend: its CPU provider, with the graph optimisations that the reference leaves off."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.backend import Backend, Function
from harness.core.case import Data
from harness.core.errors import SkipCase
from harness.core.failure import Failure, Kind, Outcome, failure_from, says_out_of_memory, says_unsupported
from harness.core.text import generalise, shorten

if TYPE_CHECKING:
    from harness.formats.onnx.model import OnnxModel

_NARROW = re.compile(r"bfloat16|float[468]|int[24]\b")  # in a type such as `tensor(int4)`
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : (\w+) : ")
_PLACE = re.compile(r"\S+\.(?:cc|h|cpp):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? |\w+ )")
_CHECK = re.compile(r".* was false\. (?=\S)")
_KERNEL = re.compile(
    r"Non-zero status code returned while running (\w+) node\. Name:'(.*?)' Status Message: "
)
_NODE = re.compile(r"Node \((.*?)\) Op \((\w+)\) ")
_NO_LOCALE = re.compile(r"Failed to construct locale with name:([^:]+)")
_LACKS = [
    (re.compile(pattern), reason)
    for pattern, reason in [
        (r"Could not find an implementation for (?P<op>\w+)\(", "no kernel for this version and type"),
        (r"Failed to find kernel for (?:[\w.]+\.)?(?P<op>\w+)\(", "no kernel for this version and type"),
        (r"(?P<op>\w+)\(-?\d+\) is not a registered function/op", "unknown op"),
        (r"No Op registered for (?P<op>\w+) with", "unknown op"),
        (r"Opset \d+ is under development", "the opset is too new"),
        (r"Unsupported model IR version", "the IR version is too new"),
    ]
]


@dataclass
class OnnxRuntimeBackend(Backend):
    """onnxruntime on the CPU, with all graph optimisations"""

    def family(self) -> str:
        return "onnxruntime"

    def imports(self) -> Sequence[str]:
        return ("onnxruntime", "harness.formats.onnx.references")

    def compile(self, imported: OnnxModel, folder: Path) -> Function:
        from harness.formats.onnx.references import onnxruntime_session

        try:
            session = onnxruntime_session(imported, optimised=True)
        except Exception as error:
            raise _failure(error) from None

        def run(inputs: Sequence[Data]) -> list[Data]:
            feeds = {name: value for name, value in imported.feeds(inputs).items() if value is not None}
            try:
                return _run(session, feeds)
            except Exception as error:
                raise _failure(error) from None

        return run


def _run(session: Any, feeds: dict[str, Any]) -> list[Data]:
    """Runs a session.

    Types such as bfloat16 and int4 go as OrtValues, since `session.run` mishandles them.
    """
    from harness.formats.onnx.values import to_data

    narrow = {value.name for value in session.get_inputs() if _NARROW.search(value.type)}
    if not any(_NARROW.search(value.type) for value in session.get_outputs()):
        feeds = {name: _to_value(value) if name in narrow else value for name, value in feeds.items()}
        return [to_data(output) for output in session.run(None, feeds)]
    outputs = session.run_with_ort_values(None, {name: _to_value(value) for name, value in feeds.items()})
    return [_from_value(output) for output in outputs]


def _no_way() -> SkipCase:
    return SkipCase("onnxruntime's Python API cannot pass narrow types together with strings or sequences")


def _to_value(array: Any) -> Any:
    from onnx.helper import np_dtype_to_tensor_dtype
    from onnxruntime import OrtValue

    from harness.formats.onnx.packed import packed

    if isinstance(array, list | dict) or array.dtype == object:
        raise _no_way()
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, int(np_dtype_to_tensor_dtype(array.dtype)))
    raw = packed(array)
    assert len(raw) == value.tensor_size_in_bytes()
    ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def _from_value(value: Any) -> Data:
    from harness.formats.onnx.packed import unpacked
    from harness.formats.onnx.values import to_data

    if not value.has_value():
        return None
    if not value.is_tensor():
        raise _no_way()
    if not _NARROW.search(value.data_type()):
        return to_data(value.numpy().copy())
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return unpacked(raw, value.element_type(), value.shape())


def _failure(error: Exception) -> Failure:
    text = str(error)
    status = _STATUS.match(text)
    if status is None or says_out_of_memory(text):
        return failure_from(error)
    if locale := _NO_LOCALE.search(text):
        return failure_from(SkipCase(f"onnxruntime needs the locale {locale[1]}, which is not installed"))
    message = shorten(text)
    for pattern, reason in _LACKS:
        if found := pattern.search(text):
            op = found.groupdict().get("op", "")
            return Failure(reason, message, Outcome.UNSUPPORTED, kind=Kind.NO_LOWERING, op=op)
    op, node, text = "", "", text[status.end() :]
    for found in _KERNEL.finditer(text):  # the last is the innermost, in a loop or a branch
        op, node, text = found[1], found[2], found.string[found.end() :]
    if not op and (found := _NODE.search(text)):
        node, op, text = found[1], found[2], text[found.end() :]
    reason = generalise(_CHECK.sub("", _PLACE.sub("", text)), keep_quoted=False)
    outcome = (
        Outcome.UNSUPPORTED if status[1] == "NOT_IMPLEMENTED" or says_unsupported(reason) else Outcome.ERROR
    )
    return Failure(reason, message, outcome, kind=Kind.DIAGNOSTIC, op=op, node=node)
