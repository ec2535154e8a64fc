"""The facets of ATen ops, which are dtypes and overloads: those that a program tries, and all there are."""

from __future__ import annotations

from collections import defaultdict

import torch
from torch.utils import _pytree as pytree

from harness.core.facets import Facet, Facets
from harness.formats.torch.arrays import dtype_name

# A schema does not say which of these an op takes.
_DTYPES = "float32 float64 float16 bfloat16 complex64 complex128 int64 int32 int16 int8 uint8 bool"


def tried(program: torch.export.ExportedProgram) -> Facets:
    found = defaultdict(set)
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if isinstance(op := node.target, torch._ops.OpOverload):
                values = pytree.tree_leaves([each.meta.get("val") for each in (*node.all_input_nodes, node)])
                dtypes = [dtype_name(value.dtype) for value in values if isinstance(value, torch.Tensor)]
                # A condition or a mask may come first, and is not what the op computes on.
                own = [name for name in dtypes[:-1] if name != "bool"] or dtypes
                found[str(op.overloadpacket)].update(
                    [*map(Facet.DTYPE.of, own[:1]), _overload(op._overloadname)]
                )
    found.pop("aten._assert_tensor_metadata", None)
    return {op: sorted(facets) for op, facets in sorted(found.items())}


def allowed() -> Facets:
    """Without the overloads that write to an `out` argument, which `torch.export` replaces."""
    found: Facets = {}
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        packet, _, overload = name.partition(".")
        if packet.startswith("aten::") and not any(
            argument.is_out for argument in torch._C._get_schema(packet, overload).arguments
        ):
            facets = found.setdefault(packet.replace("::", "."), list(map(Facet.DTYPE.of, _DTYPES.split())))
            facets.append(_overload(overload or "default"))
    return found


def _overload(name: str) -> str:
    return Facet.ATTRIBUTE.of(f"overload={name}")
