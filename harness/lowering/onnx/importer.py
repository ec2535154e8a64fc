"""Lowers an ONNX model to a module with one function, `main`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from harness.lowering.core.builder import Builder
from harness.lowering.core.control import RanksDiffer
from harness.lowering.errors import InvalidModel, NodeError, Refusal, Unsupported, blame
from harness.lowering.lowered import Entry, Lowered
from harness.lowering.onnx import protos
from harness.lowering.onnx.arguments import argument, slot_of
from harness.lowering.onnx.assumptions import Assumptions
from harness.lowering.onnx.graph import Frame
from harness.lowering.onnx.support import local_functions, onnx_op_support
from harness.lowering.onnx.values import tensors_of
from harness.lowering.profile import Profile
from harness.lowering.signature import AnyRankSlot, Signature


def lower_onnx(
    model: onnx.ModelProto,
    *,
    base_dir: Path | None = None,
    profile: Profile | None = None,
    input_shapes: Sequence[Any] | None = None,
) -> Lowered:
    """Lowers an ONNX model. Raises `Unsupported`, `InvalidModel` or `LoweringError`.

    `base_dir` holds the model's external data. `input_shapes` has a shape for each input: a list of shapes
    for a sequence, and None for an absent optional. They are used only if the declared types are not enough,
    and then `Lowered.specialised` says why.
    """
    if missing := [use for use in onnx_op_support(model) if use.how == "none"]:
        raise Unsupported([Refusal(use.op, use.first_node, use.reason, use.count) for use in missing])
    inputs = protos.run_time_inputs(model.graph)
    if input_shapes is not None and len(input_shapes) != len(inputs):
        raise ValueError(f"the model takes {len(inputs)} inputs, and {len(input_shapes)} shapes are given")
    importer = _Importer(model, base_dir, profile or Profile())
    if input_shapes is None or not any(_is_open(info.type) for info in inputs):
        return importer.lower_any_rank(Assumptions())

    assumed, known = Assumptions(), Assumptions()
    try:
        general = importer.lower(assumed)
    except (Unsupported, NodeError) as error:
        if not (reason := _wants_shapes(error) or assumed.first()):
            raise
        special = importer.lower_any_rank(known, input_shapes)
    else:
        if not assumed.first():
            return general
        special = importer.lower_any_rank(known, input_shapes)
        if not (reason := assumed.refuted_by(known)):
            return replace(general, serves_any_shapes=False)
    return replace(special, specialised=reason, serves_any_shapes=False)


def _is_open(type_: onnx.TypeProto) -> bool:
    shape = protos.declared_shape(type_)
    return shape is None or not all(isinstance(dim, int) for dim in shape)


def _wants_shapes(error: Exception) -> str:
    if isinstance(error, Unsupported) and (first := error.refusals[0]).needs_shapes:
        return f"{first.op} ({first.node}): {first.reason.partition(': ')[0]}"
    return ""


@dataclass(frozen=True)
class _Importer:
    model: onnx.ModelProto
    base_dir: Path | None
    profile: Profile

    def lower_any_rank(self, assumptions: Assumptions, shapes: Sequence[Any] | None = None) -> Lowered:
        """Where a branch decides the rank of an output, the outputs are returned with their shapes."""
        try:
            return self.lower(assumptions, shapes)
        except InvalidModel as error:
            if not (guess := assumptions.first_record()):
                raise
            reason = f"{guess.reasons[0]}: that is open until run time, and the guess fails at {error}"
            raise Unsupported([Refusal(guess.op, guess.node, reason)]) from error
        except Unsupported as error:
            if not isinstance(error.__cause__, RanksDiffer):
                raise
        return self.lower(assumptions, shapes, any_rank=True)

    def lower(
        self, assumptions: Assumptions, shapes: Sequence[Any] | None = None, *, any_rank: bool = False
    ) -> Lowered:
        model, graph = self.model, self.model.graph
        nodes, names = list(graph.node), [info.name for info in graph.output]
        wrapped = [i for i, info in enumerate(graph.output) if any_rank and _is_numeric_tensor(info.type)]
        for i in wrapped:
            nodes.append(
                onnx.helper.make_node("SequenceConstruct", [names[i]], [f"{names[i]} with its shape"])
            )
            names[i] = nodes[-1].output[0]
        with Builder(self.profile).active() as builder, blame("", ""):
            entry = Entry(builder)
            frame = Frame(protos.opsets_of(model), local_functions(model), self.base_dir, assumptions).enter(
                graph
            )
            inputs = []
            for i, info in enumerate(protos.run_time_inputs(graph)):
                with blame("graph input", info.name), builder.location(info.name, "input"):
                    inputs.append(
                        argument(entry, info.type, shapes[i] if shapes else None, specialised=bool(shapes))
                    )
                frame.values[info.name] = inputs[-1]
            outputs = frame.run(nodes, names)
            slots = [slot_of(value) for value in outputs]
            for i in wrapped:
                slots[i] = AnyRankSlot(protos.dtype_of(graph.output[i].type.tensor_type.elem_type))
            return entry.finish(tensors_of(outputs), Signature(tuple(map(slot_of, inputs)), tuple(slots)))


def _is_numeric_tensor(type_: onnx.TypeProto) -> bool:
    return type_.tensor_type.elem_type not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING)
