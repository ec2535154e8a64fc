"""Runs a function on `lazy` tensors, and keeps what Lazy Tensor Core traces.

Lazy Tensor Core has no node for many ops. It runs such an op eagerly, and the result enters its graph as mere
data, which would become a constant. So each of these calls is noted, and put back between the traced parts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._lazy
import torch._lazy.computation
import torch._lazy.metrics
import torch._lazy.ts_backend
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from harness.formats.torch.lazy.replay import Root, Step, Trace

aten = torch.ops.aten

# Functionalisation lets these views through, and lazy tensors can have no views below it.
_AS_COPIES = {
    aten.unsafe_split.Tensor: aten.split_copy.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes_copy.default,
}


class Untraceable(Exception):
    """The function does something that no graph of fixed shapes can hold."""


@functools.cache
def _start_backend() -> None:
    try:
        torch.empty(0, device="lazy")  # works if the user has started it, which can be done only once
    except RuntimeError:
        torch._lazy.ts_backend.init()


def _is_lazy(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "lazy"


def _upload(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """A lazy copy, and the id of its data in the graph. Data of rank 0 would be taken for a mere number."""
    data = torch.atleast_1d(tensor.detach()).contiguous().to("lazy")
    return (data if tensor.ndim else aten.view_copy(data, [])).clone(), torch._lazy.get_tensor_id(data)


def _eager_calls() -> int:
    """How many ops Lazy Tensor Core has run eagerly so far, by its own counters."""
    metrics = torch._lazy.metrics
    names = (name for name in metrics.counter_names() if "::" in name and not name.startswith("lazy::"))
    return sum(map(metrics.counter_value, names))


def _has_open_shape(op: Any, args: Sequence[Any]) -> bool:
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
    return torch.Tag.dynamic_output_shape in op.tags


def _require_equal(tensor: torch.Tensor, value: int) -> list[Any]:
    torch._assert_async(tensor == value, "the trace took a branch that these inputs do not take")
    return []


class _Recorder(TorchDispatchMode):
    """Sees ops after autograd and functionalisation, just before Lazy Tensor Core does."""

    def __init__(self) -> None:
        super().__init__()
        self.roots: list[torch.Tensor] = []  # the values that the graph must give
        self.steps: list[Step] = []

    def root(self, value: Any) -> Any:
        if not _is_lazy(value):
            return torch.device("cpu") if isinstance(value, torch.device) else value
        self.roots.append(value)
        return Root(len(self.roots) - 1)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        leaves = pytree.tree_leaves((args, kwargs))
        on_lazy = any(map(_is_lazy, leaves))
        if not on_lazy and getattr(kwargs.get("device"), "type", None) != "lazy":
            if torch.Tag.nondeterministic_seeded in op.tags:
                raise Untraceable(f"{op} draws its numbers on the CPU, so they would become constants")
            return op(*args, **kwargs)
        if op is aten._assert_tensor_metadata.default:  # an exported program expects to be on the CPU
            return None
        if op is aten.lift_fresh.default:
            return torch._to_functional_tensor(args[0])
        if op is aten._to_copy.default and not on_lazy:
            result = _upload(args[0].to(kwargs.get("dtype") or args[0].dtype))[0]
        else:
            uploaded = pytree.tree_map_only(
                torch.Tensor, lambda x: x if _is_lazy(x) else _upload(x)[0], (args, kwargs)
            )
            result = self._call(_AS_COPIES.get(op, op), *uploaded)
        # Functionalisation wraps the results of the ops that pass through it, and these do not.
        return result if on_lazy else torch._to_functional_tensor(result)

    def _call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if _has_open_shape(op, args):
            raise Untraceable(f"the shape that {op} gives depends on values")
        # An eager call evaluates its operands, which then lose their graphs. A clone keeps the graph.
        operands = list(filter(_is_lazy, pytree.tree_leaves((args, kwargs))))
        kept = {id(x): x.clone() for x in operands}
        before = _eager_calls()
        result = op(*args, **kwargs)
        # A factory starts from uninitialised data, which must not become a constant either.
        is_factory = op is not aten._to_copy.default and any(a.name == "layout" for a in op._schema.arguments)
        if op is aten._to_copy.default and not _is_lazy(result):
            raise Untraceable(
                "it copies a tensor to the CPU, and what follows from it would become a constant"
            )
        if op is aten.native_batch_norm.default:
            self.root(result[0])  # it updates its statistics unseen, so it must come before all who read them
        if _eager_calls() == before and not is_factory:
            return result
        if op._schema.is_mutable:
            raise Untraceable(f"{op} writes to its argument outside the graph")
        for x in operands:
            self.steps.append(
                Step(lambda x: x, (self.root(kept[id(x)]),), {}, [torch._lazy.get_tensor_id(x)])
            )
        args, kwargs = pytree.tree_map(lambda x: self.root(kept.get(id(x), x)), (args, kwargs))
        if op is aten._local_scalar_dense.default and isinstance(result, int):
            self.steps.append(Step(_require_equal, (args[0], result), {}, []))
            return result
        if torch.Tag.data_dependent_output in op.tags:
            raise Untraceable("it reads a tensor's value into Python, as `item` does; keep it in a tensor")
        self.steps.append(step := Step(op, args, kwargs, []))

        def renewed(x: torch.Tensor) -> torch.Tensor:
            data, data_id = _upload(x.cpu())
            step.results.append(data_id)
            return data

        return pytree.tree_map_only(torch.Tensor, renewed, result)


def trace(function: Callable[..., Sequence[Any]], tensors: Sequence[torch.Tensor]) -> Trace:
    """`function` gets a lazy copy of each tensor, and returns a flat list of tensors and numbers."""
    _start_backend()
    uploads = list(map(_upload, tensors))
    # Autograd has a thread for the lazy device only if no backward pass ran before the backend started.
    # Dynamo, which `torch.cond` calls, would fail here and then skip its own code in later cases too.
    with (
        torch.autograd.set_multithreading_enabled(False),
        torch.compiler.set_stance("force_eager"),
        _Recorder() as recorder,
    ):
        results = function(*(data for data, _ in uploads))
        # Any op brings a view up to date with the writes to its base.
        outputs = [recorder.root(x.detach().clone() if _is_lazy(x) else x) for x in results]
    roots = recorder.roots
    if not roots:
        raise Untraceable("none of its results is a lazy tensor")
    data_ids, data = torch._lazy.computation.get_tensors_ts_device_data_node(roots)
    return Trace(
        graph=torch._C._lazy._get_tensors_backend(roots),
        data=list(zip(data_ids, data, strict=True)),
        inputs=[data_id for _, data_id in uploads],
        steps=recorder.steps,
        outputs=outputs,
    )
