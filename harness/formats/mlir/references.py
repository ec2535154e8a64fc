"""The independent ways to run a module: plain loops on MLIR's ExecutionEngine, and IREE's VMVX.

Both run in child processes, since a user's MLIR can crash or hang them.
"""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from iree.compiler import ir

from harness.core.backend import Binary
from harness.core.case import Data, Reference
from harness.core.errors import Declined
from harness.core.isolation import ChildLost, in_child
from harness.core.rounding import Marks, Rounding, WideOutput, widened
from harness.core.text import one_line
from harness.formats.mlir import iree_runtime, plain
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.editing import parse_text
from harness.formats.mlir.model import MlirModel
from harness.formats.mlir.reading import first_diagnostic
from harness.formats.mlir.signature import Signature, signature_of

LOOPS, VMVX = "ExecutionEngine", "VMVX"
_VMVX_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=vmvx",
    "--iree-input-demote-f64-to-f32=false",
)
_SHARED_DIALECTS = ("onnx", "torch", "stablehlo", "tosa")
_FILLS = (0x7B, 0xFA)  # as floats, huge and of either sign
_OPTIMISE_FROM_ELEMENTS = 1 << 16
_COMPILE_SHARE, _RUN_SHARE, _GLANCE_SHARE = 0.4, 0.8, 0.1  # of a stage's time


class InvalidInputs(Exception):
    """The module reads out of bounds, or fails an assertion."""


class Undefined(Declined):
    """The module's results depend on memory that it never wrote."""


class Paths:
    """`advice` is added to the message about inputs that are not valid."""

    def __init__(self, model: MlirModel, signature: Signature, advice: str = "") -> None:
        self._model, self._signature, self.advice = model, signature, advice
        self._compiled: dict[Callable[..., bytes], bytes | Declined] = {}
        self._last: tuple[Sequence[Data], list[Data] | Exception] | None = None

    def references(self, ops: Collection[str]) -> list[Reference]:
        """In order of trust. A name says what that path has in common with IREE."""
        shared = [dialect for dialect in _SHARED_DIALECTS if any(op.startswith(f"{dialect}.") for op in ops)]
        shared += plain.expanded_by_iree(ops)
        loops = f"{LOOPS} (shares IREE's conversion of {', '.join(shared)})" if shared else LOOPS
        return [
            Reference(loops, self.on_loops, LOOPS),
            Reference(f"{VMVX} (shares IREE's front half)", self.on_vmvx, VMVX),
        ]

    def on_loops(self, inputs: Sequence[Data], share: float = _RUN_SHARE) -> list[Data]:
        """Runs twice, on memory with different contents."""
        if self._last is None or self._last[0] is not inputs:
            try:
                first, second = self._loops(inputs, _FILLS, share)
                if any(_bytes(a) != _bytes(b) for a, b in zip(first, second, strict=True)):
                    raise Undefined("its results depend on a tensor that is read before it is written")
                self._last = inputs, first
            except (InvalidInputs, Undefined, ChildLost) as error:
                if isinstance(error, ChildLost) and share < _RUN_SHARE:
                    raise
                self._last = inputs, error
        if isinstance(answer := self._last[1], InvalidInputs):
            raise InvalidInputs(f"{answer}\n{self.advice}".strip())
        if isinstance(answer, Exception):
            raise answer
        return answer

    def objection(self, inputs: Sequence[Data]) -> Exception | None:
        """What a short run on plain loops has against these inputs."""
        try:
            self.on_loops(inputs, _GLANCE_SHARE)
        except (InvalidInputs, Undefined) as error:
            return error
        except (Declined, ChildLost):
            pass
        return None

    def on_vmvx(self, inputs: Sequence[Data]) -> list[Data]:
        # It checks nothing, and would make up an answer.
        if objection := self.objection(inputs):
            raise Declined("it has the same problem") if isinstance(objection, Undefined) else objection
        return self._vmvx(inputs)

    def any_values(self, engine: str, inputs: Sequence[Data]) -> list[Data]:
        """The outputs, even if parts of them are never written."""
        return self._loops(inputs, (0,), _RUN_SHARE)[0] if engine == LOOPS else self._vmvx(inputs)

    def _loops(self, inputs: Sequence[Data], fills: Sequence[int], share: float) -> list[list[Data]]:
        if find_spec("torch_mlir") is None:
            raise Declined("torch-mlir is not installed: run pip install '.[torch-mlir]' in a clone")
        from harness.formats.mlir.execution_engine import ASSERTION

        run = partial(_run_loops, self._built(_compile_loops), self._signature, inputs, fills)
        try:
            return in_child(run, share)
        except ChildLost as lost:
            if ASSERTION in str(lost) or "SIGFPE" in str(lost):
                said = str(lost).partition(ASSERTION)[2] or "an integer is divided by zero"
                raise InvalidInputs(f"the inputs are not valid: {_gist(said)}") from None
            raise

    def _vmvx(self, inputs: Sequence[Data]) -> list[Data]:
        if re.search(r"#hal\.(?:device|executable)\.", self._model.text):
            raise Declined("the module names its own target")
        binary = self._built(_compile_vmvx)
        return in_child(partial(_run_vmvx, binary, self._model, self._signature, inputs), _RUN_SHARE)

    def _built(self, compile: Callable[[MlirModel], bytes]) -> bytes:
        if compile not in self._compiled:
            try:
                self._compiled[compile] = in_child(partial(compile, self._model), _COMPILE_SHARE)
            except (Declined, ChildLost) as error:
                self._compiled[compile] = Declined(f"cannot compile it: {one_line(str(error), 200)}")
        if isinstance(built := self._compiled[compile], Declined):
            raise built
        return built


class WideLoops:
    """Plain loops in float64, as a `harness.core.rounding.WideFunction`."""

    def __init__(self, model: MlirModel) -> None:
        from harness.formats.mlir.wide import wide_type

        own = signature_of(parse_text(model.text), model.entry)
        arguments, results = (tuple(map(wide_type, types)) for types in (own.arguments, own.results))
        self._signature, self._results = Signature(own.entry, (*arguments, "i64"), results), own.results
        self._bytecode, self._marks = in_child(partial(_compile_wide, model, own.entry), 2 * _GLANCE_SHARE)

    def __call__(self, inputs: Sequence[Data], rounding: Rounding) -> list[WideOutput]:
        arrays = [np.asarray(value) for value in (*inputs, rounding.draw)]
        given = [array if array.dtype.kind == "c" else widened(array) for array in arrays]
        [outputs] = in_child(partial(_run_loops, self._bytecode, self._signature, given, (0,)), _GLANCE_SHARE)
        outputs = [_flushed(np.asarray(y), text) for y, text in zip(outputs, self._results, strict=True)]
        return [WideOutput(output, self._marks if rounding.draw else Marks()) for output in outputs]


def _flushed(output: np.ndarray, type_text: str) -> np.ndarray:
    """Many targets make 0 of a subnormal float16. That is noise below the last bit of the largest element."""
    declared, limits, sizes = value_type(type_text), np.finfo(np.float16), np.abs(output)
    if declared and declared.dtype == np.float16 and sizes.max(initial=0) * limits.eps >= limits.tiny:
        return np.where(sizes < limits.tiny, 0.0, output)
    return output


def _compile_wide(model: MlirModel, entry: str) -> tuple[bytes, Marks]:
    from harness.formats.mlir.wide import widen

    rounded: list[str] = []
    bytecode = _compile_loops(model, lambda module: rounded.extend(widen(module, entry)))
    return bytecode, Marks(rounded)


def _bytes(value: Data) -> tuple[Any, bytes]:
    array = np.asarray(value)
    return array.shape, array.tobytes()


def _gist(message: str) -> str:
    """Of a failed check that MLIR has generated, what failed and on which line."""
    what, line = re.search(r"\^ (.*)", message), re.search(r":(\d+):\d+", message)
    return (what[1] if what else one_line(message, 200)) + (f" at line {line[1]}" if what and line else "")


def _first_error(log: str) -> str:
    error = re.search(r"error: (?:\S+:\d+:\d+: )?(.*)", log)
    return error[1] if error else log


def _compile_loops(model: MlirModel, change: Callable[[Any], None] = lambda module: None) -> bytes:
    """`change` gets the module once it is linalg."""
    from harness.formats.mlir import to_llvm

    try:
        module = to_llvm.parse_any(plain.plain_texts(model.whole_text()))
        to_llvm.run_passes(module, to_llvm.passes_to_linalg(module))
        change(module)
        to_llvm.run_passes(module, [",".join(to_llvm.passes_from_linalg(checked=True))])
    except ir.MLIRError as error:
        raise Declined(first_diagnostic(error)) from None
    except to_llvm.NotLowered as error:
        raise Declined(_first_error(error.args[1])) from None
    if name := to_llvm.unconverted_op(module):
        raise Declined(f"no pass converts '{name}' to the LLVM dialect")
    module.operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


def _run_loops(
    bytecode: bytes, signature: Signature, inputs: Sequence[Data], fills: Sequence[int]
) -> list[list[Data]]:
    from harness.formats.mlir.execution_engine import LoopFunction

    if not all(map(value_type, (*signature.arguments, *signature.results))):
        raise Declined("it takes or gives something other than tensors and numbers")
    results = [result for text in signature.results if (result := value_type(text))]
    arrays = signature.convention.pack(inputs)
    large = sum(array.size for array in arrays) + len(bytecode) // 16 > _OPTIMISE_FROM_ELEMENTS
    try:
        functions = [LoopFunction(bytecode, signature.entry, results, large, fill) for fill in fills]
    except RuntimeError as error:
        raise Declined(f"cannot link it: {one_line(str(error), 200)}") from None
    return [list(functions.pop(0)(arrays)) for _ in fills]


def _compile_vmvx(model: MlirModel) -> bytes:
    """By the program, since the library in this process is bound to the flags of the config."""
    from iree.compiler import tools

    try:
        return bytes(tools.compile_str(model.text, extra_args=_VMVX_FLAGS))
    except tools.CompilerToolError as error:
        raise Declined(_first_error(str(error))) from None


def _run_vmvx(binary: bytes, model: MlirModel, signature: Signature, inputs: Sequence[Data]) -> list[Data]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "module.vmfb")).write_bytes(binary)
        function = iree_runtime.load(Binary(path, signature.entry), "local-sync", model.parameters)
        return signature.convention.unpack(function(signature.convention.pack(inputs)))
