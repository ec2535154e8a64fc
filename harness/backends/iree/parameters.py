"""Moves a lowered module's weights to an archive of IREE parameters, which the compiler never reads."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import iree.runtime as rt
from iree.compiler import ir

from harness.lowering.lowered import Lowered

SCOPE = "model"


def move_to_archive(lowered: Lowered, archive: Path) -> tuple[str, Path]:
    """Changes the module, so that each large constant is a global. Gives the archive with its scope."""
    module, index, constants = lowered.module, rt.ParameterIndex(), []

    def note(op: Any) -> Any:
        if op.name == "arith.constant" and op.attributes["value"] in lowered.weights:
            constants.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    at_start = ir.InsertionPoint(module.body.operations[0])
    for number, op in enumerate(constants):
        name, type_ = f"weight{number}", op.result.type
        index.add_buffer(name, lowered.weights[op.attributes["value"]])
        with module.context, op.location:
            text = f'util.global private @{name} = #stream.parameter.named<"{SCOPE}"::"{name}"> : {type_}'
            ir.Module.parse(text).body.operations[0].operation.clone(ip=at_start)
            attributes = {"global": ir.FlatSymbolRefAttr.get(name), "is_immutable": ir.UnitAttr.get()}
            load = ir.Operation.create("util.global.load", [type_], [], attributes, ip=ir.InsertionPoint(op))
        op.result.replace_all_uses_with(load.result)
        op.erase()
    index.create_archive_file(str(archive))
    return SCOPE, archive
