"""The `case` decorator, which makes a module class or a function a test case."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from harness.core.case import Tolerance

_Target = TypeVar("_Target", bound=Callable[..., Any])
_ATTRIBUTE = "_harness_cases"


@dataclass(frozen=True)
class Declaration:
    target: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    inputs: Callable[[], Any] | None
    init: Mapping[str, Any]
    training: bool
    optimizer: Callable[[Sequence[Any]], Any] | None
    dynamic_shapes: Any
    tolerance: Tolerance | None


def case(
    *args: Any,
    name: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    inputs: Callable[[], Any] | None = None,
    init: Mapping[str, Any] | None = None,
    training: bool = False,
    optimizer: Callable[[Sequence[Any]], Any] | None = None,
    dynamic_shapes: Any = None,
    tolerance: Tolerance | None = None,
) -> Callable[[_Target], _Target]:
    """Declares a case. Stack it, with a `name` each time, for several cases from one definition.

    args, kwargs: example inputs. With NumPy arrays, the function is a NumPy function and NumPy the reference.
    name: a string literal; by default the name of the class or function.
    inputs: in place of `args`, a function that draws them. It is called once for each data set.
    init: arguments for a module's constructor.
    training: put the module in training mode.
    optimizer: makes the case a training step. It builds an optimizer from a list of parameters, and the
        module returns the loss.
    dynamic_shapes: as for `torch.export.export`.
    tolerance: in place of the default, with its reason.
    """
    if args and inputs is not None:
        raise TypeError("give example inputs or `inputs=`, not both")
    if tolerance is not None and not tolerance.reason:
        raise TypeError("a tolerance needs a reason: Tolerance(rtol, atol, reason)")
    if len(args) == 1 and callable(args[0]):
        raise TypeError("`case` takes example inputs, as in @case(torch.randn(3)), or `inputs=` a function")

    def declare(target: _Target) -> _Target:
        declaration = Declaration(
            target, args, kwargs or {}, inputs, init or {}, training, optimizer, dynamic_shapes, tolerance
        )
        setattr(target, _ATTRIBUTE, {**declarations(target), name or target.__name__: declaration})
        return target

    return declare


def declarations(target: object) -> dict[str, Declaration]:
    """By name. A subclass does not inherit the cases of its base."""
    return getattr(target, "__dict__", {}).get(_ATTRIBUTE, {})
