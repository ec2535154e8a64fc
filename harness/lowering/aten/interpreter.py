"""Runs an FX graph under the lowering mode, and collects what it cannot lower."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch._C._functorch import get_dynamic_layer_stack_depth
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch import predispatch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes, is_traceable_wrapper_subclass

from harness.lowering import torch_state
from harness.lowering.aten.dispatch import Lowering, NoLowering
from harness.lowering.aten.higher_order import HIGHER_ORDER
from harness.lowering.aten.symbols import SYMBOLIC
from harness.lowering.aten.tracker import Tracker
from harness.lowering.aten.variants import op_name
from harness.lowering.core.builder import current
from harness.lowering.errors import NodeError, Refusal, Refuse, Unsupported, blame

_WAY_OUT = "register a rule or a decomposition, see docs/pytorch-lowering.md"
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_OURS = f"{Path(__file__).parents[2]}{os.sep}"
_TORCH = str(Path(torch.__file__).parent)


def source_line(node: Node) -> str:
    """The innermost frame outside PyTorch and the harness that made the node."""
    frames = [
        each for each in _FRAME.findall(node.meta.get("stack_trace") or "") if not each[0].startswith(_OURS)
    ]
    own = [frame for frame in frames if not frame[0].startswith((_TORCH, "<"))] or frames
    return f"{own[-1][0]}:{own[-1][1]}" if own else ""


def _reason(error: Refuse, node: Node) -> str:
    reason = str(error)
    if isinstance(error, NoLowering):
        if op_name(error.op) != op_name(node.target):
            reason = f"it decomposes into {op_name(error.op)}, which has no lowering: {_WAY_OUT}"
        elif error.op.namespace in ("aten", "prims", "higher_order"):
            reason = f"no lowering: {_WAY_OUT}"
        else:
            reason = f"custom op: {_WAY_OUT}"
    return f"{reason} (called at {line})" if (line := source_line(node)) else reason


def _concerns_storage_only(node: Any) -> bool:
    """Export asserts where in memory a view of data-dependent size starts. Ours have no such place."""
    if not isinstance(node, Node) or isinstance(node.meta.get("val"), torch.Tensor):
        return False
    sources = node.all_input_nodes
    is_offset = node.target is torch.ops.aten.sym_storage_offset.default
    return is_offset or (bool(sources) and all(map(_concerns_storage_only, sources)))


def _autograd_for(module: GraphModule) -> AbstractContextManager[Any]:
    """The tangents of `torch.func.jvp` are not in the graph. Autograd computes them as the graph runs."""
    if not module.graph.find_nodes(op="call_function", target=predispatch._enter_dual_level):
        return nullcontext()
    return torch._C._ForceDispatchKeyGuard(
        torch._C._dispatch_tls_local_include_set(),
        torch._C._dispatch_tls_local_exclude_set()
        .remove(torch._C.DispatchKey.AutogradFunctionality)
        .remove(torch._C.DispatchKey.ADInplaceOrView),
    )


class Interpreter:
    def __init__(self) -> None:
        self.tracker = Tracker()
        self._refused: dict[Node, Refusal] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Raises `Unsupported` at the end, with every op that was refused."""
        # Below autograd, a composite op such as `linear` reaches the mode whole.
        below_autograd = torch._C._AutoDispatchBelowADInplaceOrView
        try:
            with (
                temporarily_clear_interpreter_stack(),  # the graph numbers its `vmap` levels from 1
                _disable_current_modes(),
                torch._guards.tracing(None),
                torch.no_grad(),
                torch.autocast("cpu", enabled=False),
                below_autograd(),
                enable_python_dispatcher(),
                self.tracker.fake_mode,
                Lowering(self.tracker, self._higher_order),
                torch_state.preserved(),
            ):
                yield
        except (NodeError, Unsupported):
            if not self._refused:  # otherwise it may come of the stand-in for a refused op
                raise
        if self._refused:
            raise Unsupported(self._refusals())

    def _refusals(self) -> list[Refusal]:
        by_op: dict[str, Refusal] = {}
        for refusal in self._refused.values():
            earlier = by_op.get(refusal.op)
            by_op[refusal.op] = replace(earlier, count=earlier.count + 1) if earlier else refusal
        return list(by_op.values())

    def run(self, module: GraphModule, inputs: Sequence[Any]) -> Any:
        with _autograd_for(module):
            return self._run(module, inputs)

    def _run(self, module: GraphModule, inputs: Sequence[Any]) -> Any:
        values: dict[Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                continue
            name = op_name(node.target)
            with current().location(node.name, name), blame(name, node.name):
                try:
                    values[node] = self._step(module, node, args, kwargs)
                except Refuse as error:
                    self._refused[node] = Refusal(name, node.name, _reason(error, node))
                    values[node] = pytree.tree_map(self._stand_in, node.meta.get("val"))
        return None

    def _step(self, module: GraphModule, node: Node, args: Any, kwargs: Any) -> Any:
        target: Any = node.target
        if node.op == "get_attr":
            value = operator.attrgetter(target)(module)
            return self.constant(value) if isinstance(value, torch.Tensor) else value
        if node.op != "call_function":
            raise Refuse("the graph calls a method or a module: trace it to ATen ops first")
        if isinstance(target, torch._ops.HigherOrderOperator):
            return self._higher_order(target, args, kwargs)
        if op_name(target) == "export.access_subclass_inner_tensor":
            return self.constant(getattr(*args))
        if target is predispatch._add_batch_dim and args[2] > get_dynamic_layer_stack_depth():
            raise Refuse("the export lost the start of this `vmap`, as it does inside branches and loops")
        if target is torch.ops.aten._assert_scalar.default and _concerns_storage_only(node):
            return None
        result = target(*args, **kwargs)
        if isinstance(result, torch.Tensor) and len(node.users) > 1:
            # Inside `vmap` the result is a wrapper, and the value belongs to the whole batch in it.
            self.tracker.cell(torch.func.debug_unwrap(result)).settle()
        return result

    def _higher_order(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op.name() not in HIGHER_ORDER:
            raise Refuse("this higher-order op has no lowering")
        return HIGHER_ORDER[op.name()](self, *args, **kwargs)

    def constant(self, tensor: torch.Tensor) -> torch.Tensor:
        """A subclass, such as a quantised weight, stays as it is: the graph takes out the tensors in it."""
        if is_traceable_wrapper_subclass(tensor):
            return tensor
        return self.tracker.adopt(self.tracker.read(tensor), tensor)

    def _stand_in(self, example: Any) -> Any:
        """Zeros for the result of a refused op, so that the ops after it are tried too."""
        tracker = self.tracker
        if isinstance(example, SYMBOLIC):
            return example.node.hint or example.node.pytype(2)
        if not isinstance(example, torch.Tensor):
            return example
        sizes = map(tracker.symbols.renamed, example.shape)
        tensor = tracker.fake(
            [size if tracker.symbols.knows(size) else 2 for size in sizes], None, example.dtype
        )
        return tracker.adopt(tracker.conformed(None, tensor), tensor)
