"""Whether the importer, the compiler or the reference is the likely cause, from what other configs do."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.backends.config import Config
from harness.core.case import Data, Tolerance
from harness.core.compare import compare
from harness.core.results import Outcome, Stage
from harness.report.blame import Side, blame_failures
from harness.report.merge import key_of
from harness.runner import Evaluation
from harness.triage.checks import bug_of

_CAUSES = {
    Side.FRONTEND: "importer",
    Side.PROBABLY_FRONTEND: "importer",
    Side.TARGET: "compiler",
    Side.PROBABLY_TARGET: "compiler",
    Side.PAIRING: "compiler",  # another target shows that the frontend's MLIR is right
}
# IREE runs torch-mlir's conversions inside `iree-compile`, but they are the second half of its importer.
_IMPORT_PASS = re.compile(r"(\w*(?:Torch|Onnx|DecomposeComplexOps)\w*): ")


class Blame(NamedTuple):
    cause: str  # importer, compiler, reference, rounding or undecided
    reason: str
    evidence: dict[str, str]  # what each other config and each reference does with the reduced case


def assign_blame(
    config: Config,
    failure: Evaluation,
    peers: Mapping[Config, Evaluation],
    opinions: Mapping[str, Sequence[Data]],
    tolerance: Tolerance | None,
    rounding: str = "",
) -> Blame:
    """`opinions` are the outputs by each reference. `rounding` is evidence from the search."""

    def agrees(outputs: Sequence[Data]) -> bool:
        wrong_numbers = failure.result.outcome == Outcome.MISMATCH and bool(failure.outputs)
        return wrong_numbers and compare(failure.outputs[-1], outputs, tolerance).ok

    evidence = {}
    allies = [peer for peer, seen in peers.items() if seen.outputs and agrees(seen.outputs[-1])]
    for peer, seen in peers.items():
        outcome = str(bug_of(seen.result) if seen.result.outcome.failed else seen.result.outcome)
        evidence[peer.name] = outcome + (f", with the numbers of {config.name}" if peer in allies else "")
    for name, outputs in opinions.items() if failure.result.outcome == Outcome.MISMATCH else ():
        expected = compare(outputs, failure.expected[-1], tolerance).ok
        view = (
            "the expected outputs" if expected else f"the numbers of {config.name}" if agrees(outputs) else ""
        )
        evidence[name] = f"gives {view or 'yet other numbers'}"

    strangers = [peer.name for peer in allies if peer.frontend != config.frontend]
    witnesses = [*(name for name, outputs in opinions.items() if agrees(outputs)), *strangers]
    if witnesses and not any(seen.result.outcome == Outcome.PASS for seen in peers.values()):
        # Two importers on one compiler also agree when that compiler is wrong.
        independent = len(witnesses) > len(strangers) or any(peer.target == "jit" for peer in allies)
        if independent:
            reason = f"no config gives the expected outputs, and {witnesses[0]} agrees with {config.name}"
            return Blame("reference", reason, evidence)
    if rounding:
        return Blame("rounding", rounding, evidence)
    return Blame(*_between_importer_and_compiler(config, failure, peers), evidence)


def _between_importer_and_compiler(
    config: Config, failure: Evaluation, peers: Mapping[Config, Evaluation]
) -> tuple[str, str]:
    result = failure.result
    if result.stage == Stage.COMPILE and (failed := _IMPORT_PASS.match(result.signature)):
        return "importer", f"it stops in {failed[1]}, which converts the imported ops"
    results = [result, *(replace(seen.result, case=result.case) for seen in peers.values())]
    blame = blame_failures(results, {each.name: each.describe() for each in (config, *peers)})[key_of(result)]
    return _CAUSES.get(blame.side, "undecided"), blame.reason
