"""What rules took for granted about open shapes, to be checked against a lowering for known ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.strings import Strings
from harness.lowering.onnx.values import Value

Form = tuple[int | None, ...]  # a shape, with None for an open size


@dataclass
class Record:
    """What was assumed about one node. A node may be lowered several times, in a loop or an `If`."""

    op: str
    node: str
    reasons: list[str] = field(default_factory=list)  # what it would mean if an assumption were wrong
    forms: set[Form] = field(default_factory=set)  # of its first result

    def note(self, results: Sequence[Value | None]) -> None:
        if results and isinstance(first := results[0], Tensor | Strings):
            self.forms.add(tuple(dim if isinstance(dim, int) else None for dim in first.shape))

    def allows(self, form: Form) -> bool:
        return any(
            len(own) == len(form) and all(a in (None, b) or b is None for a, b in zip(own, form, strict=True))
            for own in self.forms
        )

    def __str__(self) -> str:
        return f"{self.op} (node {self.node}): {self.reasons[0]}"


class Assumptions:
    def __init__(self) -> None:
        self._records: dict[tuple[str, ...], Record] = {}

    def of(self, op: str, node: str, outputs: Sequence[str]) -> Record:
        return self._records.setdefault((node, *outputs), Record(op, node))

    def first_record(self) -> Record | None:
        return next((record for record in self._records.values() if record.reasons), None)

    def first(self) -> str:
        """The first assumption that was made, or an empty string."""
        return str(self.first_record() or "")

    def refuted_by(self, known: Assumptions) -> str:
        """The first assumption that a lowering for known shapes shows to be wrong, or an empty string."""
        for key, record in self._records.items():
            if (
                record.reasons
                and key in known._records
                and not all(map(record.allows, known._records[key].forms))
            ):
                return str(record)
        return ""
