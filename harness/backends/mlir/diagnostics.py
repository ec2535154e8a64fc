"""Signatures: a failure without its names, paths and sizes, so that one cause makes one group."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence

from harness.core.backend import Failure
from harness.core.results import Outcome

_MAX_SIGNATURE = 160
_MAX_MESSAGE = 4000
_MAX_OPS_NAMED = 3

_PARTICULARS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (
            r"(?<![\w.])(?:[A-Za-z]:|\.*|~)(?:[/\\][\w.+-]+)+(?::\d+)*|[\w./+-]*/[\w+-]+\.\w+(?::\d+)*",
            "<path>",
        ),
        (r"!torch\.vtensor<[^<>]*(?:<[^<>]*>)?>", "tensor"),
        (r"\b(tensor|memref|vector)<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>", r"\1"),
        (r"([%@])[\w$.#-]+", r"\1_"),
        (r"\(%_(?:, %_){3,}.*", "(...)"),
        (r"\b0x[0-9a-fA-F]+\b(?!x)", "N"),
        (r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?:x\d+)*(?![A-Za-z_\d])", "N"),
        (r"[\[(](?:N|\?)?(?:, ?(?:N|\?))*,?[\])]", "[]"),
        (r"\s+", " "),
    ]
]
_QUOTED = re.compile(r"""'[^'\s]*'|"[^"\s]*\"""")
_ERROR_LINE = re.compile(r"^(?P<where>.*?)\berror: (?P<what>.*)$", re.MULTILINE)
# Python's MLIRError puts the location after "error:", and without its `loc(...)`.
_LOCATION = re.compile(r"""^(?:(?:loc|callsite)\(.*?\)|fused\[.*?\]|"(?:[^"\\]|\\.)*"\S*?|unknown): """)
_SCRATCH_FOLDER = re.compile(r"\S*[/\\](?=module\.mlir)")
_NAMED_NODE = re.compile(r'"((?:[^"\\]|\\.)*)"\("([\w.:]+)"\)')
_FAILED_PASS = re.compile(r"^// -+// IR Dump After (\S+?):? .*?Failed.*$", re.MULTILINE)
# The last conversion complains of the first torch op that it meets, often a mere operand of the one at fault.
_AN_OPERAND = re.compile(r"failed to legalize torch\.(?:constant\.|prim\.ListConstruct|vtensor\.literal)")
_TORCH_OP = re.compile(r'\btorch\.operator "([^"]+)"|\b(torch\.(?:aten|prims)\.[\w.]+)')
_LAST_WORDS = re.compile(r"Assertion [`'\"].*failed|LLVM ERROR: .*|UNREACHABLE executed|what\(\): .*")
_NO_MEMORY = re.compile(
    r"bad_alloc|out of memory|failed to allocate|can't allocate memory|cannot allocate memory"
    r"|RESOURCE_EXHAUSTED.*(?:alloc|memory)",
    re.IGNORECASE,
)


def generalise(text: str, *, keep_quoted: bool = True) -> str:
    """The first line of `text`, less whatever differs between two cases with one cause."""
    line = next((line for line in text.splitlines() if line.strip()), "")[:1000]
    if not keep_quoted:
        line = _QUOTED.sub("'_'", line)
    for pattern, replacement in _PARTICULARS:
        line = pattern.sub(replacement, line)
    return line.strip(" :.")[:_MAX_SIGNATURE]


def with_ops(signature: str, ops: Sequence[str]) -> str:
    """Adds a small model's op types to a failure that names no op, such as a mismatch or a signal."""
    kinds = sorted(set(ops) - {"Constant"})
    return f"{signature} [in {', '.join(kinds)}]" if 0 < len(kinds) <= _MAX_OPS_NAMED else signature


def without_ops(signature: str) -> str:
    """Undoes `with_ops`. What is left stays the same as a model is cut down."""
    return re.sub(r" \[in [^\[\]]*\]$", "", signature)


def shorten(text: str, limit: int = _MAX_MESSAGE) -> str:
    text = "\n".join(line if len(line) <= 600 else line[:600] + " ..." for line in text.strip().splitlines())
    return text if len(text) <= limit else text[:limit] + "\n..."


def says_out_of_memory(text: str) -> bool:
    return _NO_MEMORY.search(text) is not None


def compile_failure(log: str, ir_left: str = "") -> Failure:
    """Reads MLIR's diagnostics, as printed with `--mlir-print-ir-after-failure` or else with `ir_left`."""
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
    parts = [failed[1] if failed else "", node[2] if node else "", gist]
    return Failure(": ".join(part for part in parts if part), shorten(f"{heading}: {what}{rest}"))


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


def death(exit_code: int, log: str) -> Failure:
    """A process that ended by itself. A negative code is a signal."""
    how = _signal_name(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    tail = shorten(log[-_MAX_MESSAGE:])
    if says_out_of_memory(log):
        return Failure("allocation failed", f"an allocation failed ({how})\n{tail}", Outcome.OUT_OF_MEMORY)
    if how == "SIGKILL":
        message = "killed by SIGKILL, which is how the system ends a process when memory runs out"
        return Failure("killed by the system", message, Outcome.OUT_OF_MEMORY)
    last_words = _LAST_WORDS.search(log)
    signature = f"{how}: {generalise(last_words[0])}" if last_words else how
    return Failure(signature, f"the process died with {how}\n{tail}".strip(), Outcome.CRASH)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
