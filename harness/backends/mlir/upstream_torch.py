"""PyTorch programs through the FX importer that IREE ships, decomposed as its users decompose them."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from iree.compiler.extras.fx_importer import FxImporter
from torch._decomp import get_decompositions
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from harness.core.failure import Failure
from harness.core.text import generalise, shorten
from harness.formats.mlir.mlir_files import new_context
from harness.formats.torch.flatten import flatten

# The table is the core ATen set, adjusted as torch-mlir and iree-turbine adjust theirs. These are core ops,
# or outside the set, and the torch dialect has no lowering for them or a partial one.
_ALSO_DECOMPOSED = (
    *("native_layer_norm", "native_group_norm", "_native_batch_norm_legit_no_training"),
    *("_native_batch_norm_legit", "_native_batch_norm_legit_functional"),
    *("_log_softmax", "logsumexp", "addmm", "_euclidean_dist", "_to_copy", "full", "diag"),
    *("_adaptive_avg_pool2d", "grid_sampler_2d", "_scaled_dot_product_flash_attention_for_cpu"),
)
_OVERLOADS_DECOMPOSED = (torch.ops.aten.squeeze.dims, torch.ops.aten.upsample_bilinear2d.vec)
# The torch dialect lowers these as they are, and not all that they decompose into. So it does `fft_*`.
_KEPT = {
    *("stft", "istft", "norm", "linalg_norm", "linalg_vector_norm", "linalg_slogdet", "rms_norm"),
    *("all", "empty_like", "eye", "isclose", "isfinite", "logaddexp", "logaddexp2", "one_hot", "roll"),
}


@cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    table = {
        op: decomposition
        for op, decomposition in torch.export.default_decompositions().items()
        if op.namespace == "aten" and op._opname not in _KEPT and not op._opname.startswith("fft_")
    }
    extra = [getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED]
    return table | get_decompositions([*extra, *_OVERLOADS_DECOMPOSED])


def import_torch(program: ExportedProgram) -> bytes:
    """Bytecode in the torch dialect, whose function `main` follows `TorchModel`'s convention."""
    program = flatten(program, _decompositions())
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.BUFFER and not spec.persistent:
            program.state_dict[spec.target] = program.constants[spec.target]  # where the importer looks
    importer = FxImporter(context=new_context("func", "torch"))
    try:
        importer.import_frozen_program(program, func_name="main")
    except NotImplementedError as error:  # what it quotes is an op, which belongs in the signature
        raise Failure(generalise(str(error)), shorten(str(error))) from None
    importer.module.operation.verify()
    bytecode = io.BytesIO()
    importer.module.operation.write_bytecode(bytecode)
    return bytecode.getvalue()
