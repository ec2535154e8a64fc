"""Ops whose arguments are graphs or other ops, other than branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch._higher_order_ops.flat_apply import flat_apply
from torch._higher_order_ops.flex_attention import sdpa_dense
from torch._higher_order_ops.out_dtype import out_dtype_fallback
from torch.utils import _pytree as pytree

from harness.lowering.aten.control_flow import associative_scan, cond, map_impl, scan, while_loop

if TYPE_CHECKING:
    from harness.lowering.aten.interpreter import Interpreter


def flex_attention(
    interpreter: Interpreter, q: Any, k: Any, v: Any, score_mod: Any, block_mask: Sequence[Any], *rest: Any
) -> Any:
    """As eager runs it: all scores are computed, and both graphs are mapped over them with `vmap`."""
    *blocks, mask_mod = block_mask

    def lowered(graph: Any) -> Callable[..., Any]:
        return lambda *args: interpreter.run(graph, args)

    return sdpa_dense(q, k, v, lowered(score_mod), (*blocks, lowered(mask_mod)), *rest)


def autocast(
    interpreter: Interpreter, device: str, dtype: Any, enabled: bool, _cache: Any, body: Any, *args: Any
) -> Any:
    with torch.autocast(device, dtype, enabled, cache_enabled=False):
        return interpreter.run(body, args)


def auto_functionalized(interpreter: Interpreter, op: Any, **kwargs: Any) -> Any:
    """An op that writes to its arguments, run on copies, which it then gives as further results."""
    written = [formal.name for formal in op._schema.arguments if formal.is_write]
    kwargs |= {name: pytree.tree_map_only(torch.Tensor, torch.clone, kwargs[name]) for name in written}
    result = op(**kwargs)
    return *(result if isinstance(result, tuple) else [result]), *(kwargs[name] for name in written)


def auto_functionalized_v2(interpreter: Interpreter, op: Any, **kwargs: Any) -> Any:
    """The same, where those arguments are described as views of a list of bases."""
    from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2_dense

    return auto_functionalized_v2_dense(op, **kwargs)


def with_effects(interpreter: Interpreter, token: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    result = op(*args, **kwargs)
    return token, *(result if isinstance(result, tuple) else [result])


HIGHER_ORDER: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (cond, while_loop, scan, map_impl, associative_scan, with_effects)},
    "flex_attention": flex_attention,
    "flat_apply": lambda _, *args, **kwargs: flat_apply(*args, **kwargs),
    "out_dtype": lambda _, *args: out_dtype_fallback(*args),
    "auto_functionalized": auto_functionalized,
    "auto_functionalized_v2": auto_functionalized_v2,
    "wrap_with_autocast": autocast,
    "wrap_with_set_grad_enabled": lambda interpreter, _enabled, body, *args: interpreter.run(body, args),
    "invoke_subgraph": lambda interpreter, body, _name, *args: interpreter.run(body, args),
    "tag_activation_checkpoint": lambda interpreter, body, *args, **_: interpreter.run(body, args),
    "strict_mode": lambda interpreter, body, args: interpreter.run(body, args),
    "hints_wrapper": lambda interpreter, body, args, _kwargs, hints: interpreter.run(body, args),
}
