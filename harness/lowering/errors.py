"""The three ways in which a model fails to lower: we refuse it, it is malformed, or the fault is ours."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


class Refuse(Exception):
    """Raised by a rule for a valid use of its op that it cannot lower. The message is the reason."""


class NeedsShapes(Refuse):
    """A rank, a length or a size is open where it must be static. The inputs' shapes may settle it."""


class Malformed(Exception):
    """Raised by a rule or a primitive whose arguments contradict each other."""


@dataclass(frozen=True)
class Refusal:
    op: str
    node: str
    reason: str
    count: int = 1
    needs_shapes: bool = False  # the inputs' shapes may settle it


@dataclass(frozen=True)
class OpUse:
    """One op type of a model, and what the importer has for it."""

    op: str
    count: int
    first_node: str
    how: str  # "rule", "function" (a body or a decomposition) or "none"
    reason: str = ""


class Unsupported(Exception):
    def __init__(self, refusals: Sequence[Refusal]) -> None:
        super().__init__(refusals)
        self.refusals = list(refusals)

    @property
    def needs_shapes(self) -> bool:
        return any(refusal.needs_shapes for refusal in self.refusals)

    def __str__(self) -> str:
        count = len(self.refusals)
        width = max(len(refusal.op) for refusal in self.refusals)
        lines = ["1 op has no lowering" if count == 1 else f"{count} ops have no lowering"]
        for refusal in self.refusals:
            nodes = "1 node," if refusal.count == 1 else f"{refusal.count} nodes, first"
            lines.append(f"  {refusal.op:<{width}}   {nodes} {refusal.node}   {refusal.reason}")
        if self.needs_shapes:
            lines.append("  This may be settled by declaring the inputs' shapes in full.")
        return "\n".join(lines)


class NodeError(Exception):
    def __init__(self, op: str, node: str, reason: str) -> None:
        super().__init__(op, node, reason)
        self.op, self.node, self.reason = op, node, reason

    def __str__(self) -> str:
        return f"{self.op} (node {self.node}): {self.reason}" if self.op else self.reason


class InvalidModel(NodeError):
    """The model breaks its own standard."""


class LoweringError(NodeError):
    """A fault in a rule or in a primitive."""


@contextmanager
def blame(op: str, node: str) -> Iterator[None]:
    """Puts whatever goes wrong inside down to this node, unless a node within it is already named."""
    try:
        yield
    except (Unsupported, NodeError, MemoryError):
        raise
    except Refuse as error:
        raise Unsupported(
            [Refusal(op, node, str(error), needs_shapes=isinstance(error, NeedsShapes))]
        ) from error
    except Malformed as error:
        raise InvalidModel(op, node, str(error)) from error
    except Exception as error:
        raise LoweringError(op, node, f"{type(error).__name__}: {error}") from error
