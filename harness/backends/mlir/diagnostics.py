"""Reading MLIR's diagnostics into failures. No other module parses a compiler's log."""

from __future__ import annotations

import re

from harness.core.failure import Failure, Kind
from harness.core.text import generalise, shorten

_ERROR_LINE = re.compile(r"^(?P<where>.*?)\berror: (?P<what>.*)$", re.MULTILINE)
# Python's MLIRError puts the location after "error:", and without its `loc(...)`.
_LOCATION = re.compile(r"""^(?:(?:loc|callsite)\(.*?\)|fused\[.*?\]|"(?:[^"\\]|\\.)*"\S*?|unknown): """)
_SCRATCH_FOLDER = re.compile(r"\S*[/\\](?=module\.mlir)")
_NAMED_NODE = re.compile(r'"((?:[^"\\]|\\.)*)"\("([\w.:]+)"\)')
_FAILED_PASS = re.compile(r"^// -+// IR Dump After (\S+?):? .*?Failed.*$", re.MULTILINE)
# The last conversion complains of the first torch op that it meets, often a mere operand of the one at fault.
_AN_OPERAND = re.compile(r"failed to legalize torch\.(?:constant\.|prim\.ListConstruct|vtensor\.literal)")
_TORCH_OP = re.compile(r'\btorch\.operator "([^"]+)"|\b(torch\.(?:aten|prims)\.[\w.]+)')
# IREE runs torch-mlir's conversions inside `iree-compile`, but they are the second half of its importer.
_IMPORT_PASS = re.compile(r"Torch|Onnx|DecomposeComplexOps")
_IMPORTED_OP = re.compile(r"\b(?:onnx|torch|aten)\.\w")
_QUOTED_NAME = re.compile(r'"((?:[^"\\]|\\.)+)"')


def compile_failure(log: str, ir_left: str = "") -> Failure:
    """Turns a compiler's log into a Failure.

    `ir_left` is the IR after the failure, for a log that was written without `--mlir-print-ir-after-failure`.
    """
    failed = _FAILED_PASS.search(log)
    diagnostics = log[: failed.start()] if failed else log
    error = _ERROR_LINE.search(diagnostics) or _ERROR_LINE.search(log)
    if error is None:
        what, node, rest = diagnostics.strip() or "failed with no diagnostic", None, ""
    else:
        what, node = _LOCATION.sub("", error["what"]), _NAMED_NODE.search(error[0])
        rest = _SCRATCH_FOLDER.sub("", diagnostics[error.end() :])
    heading = f"pass {failed[1]} failed" if failed else "the compiler failed"
    if node:
        heading += f" at node {node[1]} ({node[2]})"
    elif error and (name := re.match(r'loc\("((?:[^"\\]|\\.)+)"\)', error["what"])):
        heading += f" at node {name[1]}"  # the upstream importer's locations have no op type
    elif error and (place := re.search(r"\.mlir:(\d+):", error["where"])):
        heading += f" at line {place[1]}"
    gist = _gist(what)
    if _AN_OPERAND.match(gist) and (left := _TORCH_OP.search(log[failed.end() :] if failed else ir_left)):
        gist = f"failed to legalize {left[1] or left[2]}"
        heading = f"{left[1] or left[2]} is not converted, so {heading}"
    pass_name = failed[1] if failed else ""
    return Failure(
        gist,
        shorten(f"{heading}: {what}{rest}"),
        kind=Kind.DIAGNOSTIC,
        pass_name=pass_name,
        op=node[2] if node else "",
        node=node[1] if node else _located(error),
        in_frontend=bool(_IMPORT_PASS.search(pass_name) or _IMPORTED_OP.search(gist)),
    )


def _located(error: re.Match[str] | None) -> str:
    """The first name in an error's location, which is all that the upstream importer records of a node."""
    location = error and _LOCATION.match(error["what"])
    name = location and _QUOTED_NAME.search(location[0])
    return name[1] if name else ""


def without_dump(log: str) -> str:
    """As much of a log as `compile_failure` reads."""
    failed = _FAILED_PASS.search(log)
    if not (failed and _ERROR_LINE.search(log, 0, failed.start())):
        return log
    left = _TORCH_OP.search(log, failed.end())
    return log[: failed.end()] + (f"\n{left[0]}" if left else "")


def _gist(error: str) -> str:
    # The message goes on to print the whole op, and for `torch.operator` only that says which op it is.
    refused = re.match(r"failed to legalize operation '([^']+)'", error)
    if refused:
        inner = re.search(r'torch\.operator"? "([^"]+)"|name = "((?:onnx|torch)\.[^"]+)"', error)
        return f"failed to legalize {inner[1] or inner[2] if inner else refused[1]}"
    return generalise(re.sub(r" that remained live after conversion.*|: %.*", "", error))
