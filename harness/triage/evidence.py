"""What other configs and references do with a reduced case, and the blame that follows from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.core.blame import blame
from harness.core.case import Data, Tolerance
from harness.core.compare import compare
from harness.core.config import Config
from harness.core.results import Outcome
from harness.runner import Evaluation
from harness.triage.checks import bug_of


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
    """Decides who is at fault.

    `opinions` are the outputs by each reference. `rounding` is evidence from the search.
    """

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

    # Two configs also agree when the half that they share is wrong.
    strangers = [
        peer.name
        for peer in allies
        if peer.describe()["frontend"] != config.describe()["frontend"]
        and peer.backend.family() != config.backend.family()
    ]
    others = {name: outputs for name, outputs in opinions.items() if name != config.backend.family()}
    witnesses = [*(name for name, outputs in others.items() if agrees(outputs)), *strangers]
    configs = {each.name: each.describe() for each in (config, *peers)}
    results = [seen.result for seen in peers.values()]
    found = blame(failure.result, results, configs, witness=next(iter(witnesses), ""), rounding=rounding)
    return Blame(found.side.cause, found.reason, evidence)
