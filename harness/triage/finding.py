"""What triage has found out about one case on one config, and `triage.json`, which records it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from harness.core.backend import Repro
from harness.core.results import Result
from harness.core.specimen import Specimen
from harness.core.toolchain import current_toolchain
from harness.triage.checks import OtherFailure, bug_of
from harness.triage.evidence import Blame
from harness.triage.smallest_ir import ReducedIr, size_of

FORMAT_VERSION = 1


class Status(StrEnum):
    REDUCED = "reduced"
    OUT_OF_BUDGET = "out-of-budget"
    INTERRUPTED = "interrupted"
    ABORTED = "aborted"  # by a fault in triage itself
    UNREDUCED = "unreduced"  # it fails, and cannot be cut down
    INTERMITTENT = "intermittent"
    PASSES = "passes"


@dataclass
class Finding:
    case: str
    config: str
    status: Status
    result: Result  # of the reduced case, if there is one
    specimen: Specimen | None = None  # None: the model is as it was given
    original_nodes: int | None = None
    minimal: bool = False
    needs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    others: list[OtherFailure] = field(default_factory=list)
    blame: Blame | None = None
    checks: int = 0
    seconds: float = 0.0
    rerun: str = ""  # the `harness run` command, in the output folder
    ir: ReducedIr | None = None  # the compiler's input for the reduced case, itself reduced
    ir_checks: int = 0  # of `checks`
    repro: Repro = field(default_factory=Repro)
    toolchain: dict[str, str] = field(default_factory=current_toolchain)

    @property
    def ops(self) -> list[str]:
        if not self.result.outcome.failed:
            return []
        return self.specimen.ops() if self.specimen else list(self.result.ops)

    def record(self) -> dict[str, Any]:
        nodes = self.specimen.graph.nodes.values() if self.specimen else ()
        return {
            "format": FORMAT_VERSION,
            "case": self.case,
            "config": self.config,
            "status": self.status,
            **bug_of(self.result)._asdict(),
            "message": self.result.message,
            "ops": self.ops,
            "nodes": [{"name": node.name, "op": node.op} for node in nodes],
            "original_nodes": self.original_nodes,
            "minimal": self.minimal,
            "needs": self.needs,
            "checks": self.checks,
            "ir": self.ir
            and {
                "ops": self.ir.specimen.ops(),
                "size": size_of(self.ir.specimen),
                "original_size": self.ir.original_ops,
            },
            "ir_checks": self.ir_checks,
            "seconds": round(self.seconds, 1),
            "other_failures": [
                {**other.bug._asdict(), "message": other.message, "ops": other.ops, "nodes": other.nodes}
                for other in self.others
            ],
            "blame": self.blame and self.blame._asdict(),
            "notes": self.notes,
            "rerun": self.rerun,
            "commands": self.repro.commands,
            "toolchain": self.toolchain,
        }
