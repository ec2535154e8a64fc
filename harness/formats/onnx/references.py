"""What gives the expected outputs of an ONNX case that has none stored."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from harness.core.case import Data, Reference
from harness.formats.onnx import graphs
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.shortcuts import without_shortcuts
from harness.formats.onnx.values import numpy_dtype, to_data, to_feed


def references(model: OnnxModel, advice: str = "") -> list[Reference]:
    """In order of trust. `advice` is added to the message of one that rejects its inputs."""
    engines = _Engines(model, advice)
    found = [
        Reference("onnxruntime", engines.run_onnxruntime),
        Reference("onnx.reference", engines.run_evaluator),
    ]
    # onnxruntime's Fourier transforms are less exact than the default tolerance.
    fourier = any(node.op_type in ("DFT", "STFT") for node in graphs.all_nodes(model.proto))
    return found[::-1] if fourier else found


def onnxruntime_session(model: OnnxModel, *, optimised: bool) -> Any:
    """On one thread, as threads change the order of sums."""
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if model.folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(model.folder))
    serialised = model.proto.SerializeToString()
    return onnxruntime.InferenceSession(serialised, options, providers=["CPUExecutionProvider"])


def onnx_evaluator(proto: onnx.ModelProto) -> Any:
    from harness.formats.onnx.evaluator import Evaluator  # slow to import

    return Evaluator(proto)


def rejection_test(model: OnnxModel) -> Callable[[Sequence[Data]], bool]:
    """Tells whether onnxruntime, having loaded the model, refuses to run it on some inputs."""
    engines = _Engines(model, "")

    def rejects(inputs: Sequence[Data]) -> bool:
        loaded = False
        try:
            loaded = engines.session is not None
            engines.run_onnxruntime(inputs)
        except Exception:  # it has exception types of its own
            return loaded
        return False

    return rejects


class _Engines:
    def __init__(self, model: OnnxModel, advice: str) -> None:
        self.model = model
        self.advice = f"\n{advice}" if advice else ""
        self.declared = graphs.runtime_inputs(model.proto.graph)
        self.rejected: Sequence[Data] | None = None  # the last inputs that onnxruntime found invalid

    @cached_property
    def session(self) -> Any:
        if fault := runtime_fault(self.model.proto):
            raise RuntimeError(f"not used, as it is known to be wrong on {fault}")
        # Fusions change the arithmetic.
        model = replace(self.model, proto=without_shortcuts(self.model.proto))
        return onnxruntime_session(model, optimised=False)

    @cached_property
    def evaluator(self) -> Any:
        proto = self.model.proto
        if fault := evaluator_fault(proto):
            raise RuntimeError(f"not used, as it is known to be wrong on {fault}")
        if self.model.path is not None:
            proto = graphs.copied(proto)
            onnx.load_external_data_for_model(proto, str(self.model.path.parent))
        return onnx_evaluator(proto)

    def _feeds(self, inputs: Sequence[Data]) -> dict[str, Any]:
        return {info.name: to_feed(value, info) for info, value in zip(self.declared, inputs, strict=True)}

    def run_onnxruntime(self, inputs: Sequence[Data]) -> list[Data]:
        session = self.session
        feeds = {name: value for name, value in self._feeds(inputs).items() if value is not None}
        try:
            outputs = session.run(None, feeds)
        except Exception as error:
            if "Status Message" in str(error) and type(error).__name__ == "InvalidArgument":
                self.rejected = inputs
            raise RuntimeError(f"{error}{self.advice}") from None
        return self._checked(outputs)

    def run_evaluator(self, inputs: Sequence[Data]) -> list[Data]:
        if inputs is self.rejected:
            # It checks little, and would make up an answer for an index out of range.
            raise RuntimeError(f"not used, as onnxruntime found the inputs invalid{self.advice}")
        evaluator = self.evaluator
        copies = copy.deepcopy(inputs)  # some of its ops write in place
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                outputs = evaluator.run(None, self._feeds(copies))
        except Exception as error:
            raise RuntimeError(f"{type(error).__name__}: {error}{self.advice}") from None
        return self._checked(outputs)

    def _checked(self, outputs: Sequence[Any]) -> list[Data]:
        """A reference that strays from the declared type is at fault, not the compiler."""
        values = [to_data(output) for output in outputs]
        for value, info in zip(values, self.model.proto.graph.output, strict=True):
            elem_type = info.type.tensor_type.elem_type
            if elem_type and (not isinstance(value, np.ndarray) or value.dtype != numpy_dtype(elem_type)):
                found = getattr(value, "dtype", type(value).__name__)
                raise RuntimeError(f"gave {found} for '{info.name}', which is {numpy_dtype(elem_type)}")
        return values


def stale_shapes(model: onnx.ModelProto, outputs: Sequence[Data]) -> list[str]:
    """Tools that change a model's inputs often leave the old sizes on its outputs, and runtimes only warn."""
    warnings = []
    for value, info in zip(outputs, model.graph.output, strict=False):
        shape = graphs.declared_shape(info.type)
        if isinstance(value, np.ndarray) and shape and len(shape) == value.ndim:
            sizes = zip(shape, value.shape, strict=True)
            if any(isinstance(declared, int) and declared != size for declared, size in sizes):
                warnings.append(
                    f"output '{info.name}' is declared as {shape}, but has shape {list(value.shape)}"
                )
    return warnings


def runtime_fault(model: onnx.ModelProto) -> str | None:
    """onnxruntime works out a pool's SAME padding as if there were no dilation."""
    for node in graphs.all_nodes(model):
        op = graphs.op_name(node)
        if op in ("AveragePool", "LpPool", "MaxPool") and b"SAME" in graphs.attribute(node, "auto_pad", b""):
            window = (graphs.attribute(node, name, []) for name in ("kernel_shape", "dilations"))
            if any(min(pair) > 1 for pair in zip(*window, strict=False)):
                return f"a dilated {op} with SAME padding"
    return None


def evaluator_fault(model: onnx.ModelProto) -> str | None:
    opset = graphs.opsets(model).get("ai.onnx", 0)
    for node in graphs.all_nodes(model):
        op = graphs.op_name(node)
        if op in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13 and graphs.attribute(node, "axis") != -1:
            return f"{op} before opset 13"
        if op == "AveragePool" and all(graphs.attribute(node, a) for a in ("ceil_mode", "count_include_pad")):
            return "AveragePool with ceil_mode and count_include_pad"
        if op == "ConvTranspose" and graphs.attribute(node, "group", 1) != 1:
            return "grouped ConvTranspose"
        if op in ("RNN", "GRU", "LSTM"):
            ignored = [
                name for name in ("activations", "clip", "input_forget") if graphs.attribute(node, name)
            ]
            if ignored := ignored + ["sequence_lens"] * any(node.input[4:5]):
                return f"{op} with {ignored[0]}"
    return None
