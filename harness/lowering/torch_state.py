"""Keeps PyTorch's global switches as they were.

An exported graph holds calls that enter a mode and calls that leave it, with no `try` around them. If a
node between the two fails, the mode stays on for whatever the process does next.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

_C = torch._C

# Each is a function that reads a switch, and one that sets it.
_SWITCHES: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
    (torch.is_grad_enabled, _C._set_grad_enabled),
    (_C._is_fwd_grad_enabled, _C._set_fwd_grad_enabled),
    (lambda: forward_ad._current_level, partial(setattr, forward_ad, "_current_level")),
    (torch.get_default_dtype, torch.set_default_dtype),
    (partial(torch.get_autocast_dtype, "cpu"), partial(torch.set_autocast_dtype, "cpu")),
    (torch.is_autocast_cache_enabled, torch.set_autocast_cache_enabled),
    (_C._get_flash_sdp_enabled, _C._set_sdp_use_flash),
    (_C._get_math_sdp_enabled, _C._set_sdp_use_math),
    (_C._get_mkldnn_enabled, _C._set_mkldnn_enabled),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (
        _C._functorch.get_inplace_requires_grad_allowed,
        _C._functorch.set_inplace_requires_grad_allowed,
    ),
    (
        _C._autograd._saved_tensors_hooks_get_disabled_error_message,
        lambda why: (
            _C._autograd._saved_tensors_hooks_enable()
            if why is None
            else _C._autograd._saved_tensors_hooks_disable(why)
        ),
    ),
]


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


def _dual_depth() -> int:
    """The depth of forward-mode differentiation.

    Forward-mode differentiation has one level at most, which shows only in that another is refused.
    """
    try:
        _C._exit_dual_level(level=_C._enter_dual_level())
    except RuntimeError:
        return 1
    return 0


def _leave_transform() -> None:
    depth = _C._functorch.get_dynamic_layer_stack_depth()
    _C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(depth - 1)


# Each is a function that gives the depth of a stack, and one that pops it.
_STACKS: list[tuple[Callable[[], int], Callable[[], Any]]] = [
    (_C._functorch.get_dynamic_layer_stack_depth, _leave_transform),
    (_dual_depth, partial(_C._exit_dual_level, level=0)),
    (_C._len_torch_function_stack, _C._pop_torch_function_stack),
    (_C._len_torch_dispatch_stack, lambda: _C._pop_torch_dispatch_stack(None)),
    (_autocast_depth, torch.autocast_decrement_nesting),
]


def _restore(read: Callable[[], Any], write: Callable[[Any], Any], value: Any) -> None:
    if read() != value:
        write(value)


def _unwind(depth: Callable[[], int], pop: Callable[[], Any], wanted: int) -> None:
    for _ in range(depth() - wanted):
        pop()


def switches() -> list[Any]:
    """How the switches stand now: grad mode, the default dtype and the like."""
    return [read() for read, _ in _SWITCHES]


@contextmanager
def preserved(start: Sequence[Any] = ()) -> Iterator[None]:
    """Undoes, on any exit, what the code inside did to transforms such as `vmap`, to modes and to switches.

    With `start`, a result of `switches`, the code begins with the switches as they stood then.
    """
    with ExitStack() as stack:
        stack.enter_context(_C._PreserveDispatchKeyGuard())  # autocast is switched by these keys too
        for read, write in _SWITCHES:
            stack.callback(_restore, read, write, read())
        for depth, pop in _STACKS:
            stack.callback(_unwind, depth, pop, depth())
        for (read, write), value in zip(_SWITCHES, start, strict=False):
            _restore(read, write, value)
        yield
