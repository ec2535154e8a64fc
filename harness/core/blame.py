"""Whose fault a failure is, judged by what other configs do with the same case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from harness.core.results import Outcome, Result, Stage, fault_of

Configs = Mapping[str, Mapping[str, str]]  # a config's name to its "frontend" and "target"


class Side(StrEnum):
    FRONTEND = "frontend"
    TARGET = "target"
    PAIRING = "pairing"  # each works with another partner
    BACKEND = "backend"  # one that is not made of a frontend and a target
    PROBABLY_FRONTEND = "probably frontend"
    PROBABLY_TARGET = "probably target"
    CASE = "case"  # it could not be loaded, or its reference failed
    REFERENCE = "reference"
    ROUNDING = "rounding"
    UNDECIDED = "undecided"

    @property
    def cause(self) -> str:
        """This side as the `cause` of `triage.json`, which has fewer distinctions."""
        if self in (Side.FRONTEND, Side.PROBABLY_FRONTEND):
            return "importer"
        if self in (Side.TARGET, Side.PROBABLY_TARGET, Side.PAIRING, Side.BACKEND):
            return "compiler"
        return self.value if self in (Side.REFERENCE, Side.ROUNDING) else "undecided"


class Blame(NamedTuple):
    side: Side
    reason: str


def blame(
    failure: Result, peers: Sequence[Result], configs: Configs, *, witness: str = "", rounding: str = ""
) -> Blame:
    """`peers` are the case's results on other configs. Only triage has the other evidence:

    `witness` is an independent reference or config that gives the same numbers as the failing one, and
    `rounding` says why the error looks like rounding.
    """
    peers = [peer for peer in peers if peer is not failure]
    if failure.stage in (Stage.LOAD, Stage.REFERENCE):
        return Blame(Side.CASE, f"it stops at {failure.stage}, before any compiler")
    if witness and not any(peer.outcome == Outcome.PASS for peer in peers):
        reason = f"no config gives the expected outputs, and {witness} agrees with {failure.config}"
        return Blame(Side.REFERENCE, reason)
    if rounding:
        return Blame(Side.ROUNDING, rounding)
    own = configs.get(failure.config, {})
    if own and own.get("frontend") == own.get("target"):
        return _whole_backend(failure, peers)
    if failure.stage in (Stage.IMPORT, Stage.LOWER):
        return Blame(Side.FRONTEND, f"it stops at {failure.stage}, before the target")
    if (fault := fault_of(failure)).in_frontend:
        return Blame(
            Side.FRONTEND, f"it stops in {fault.pass_name or 'a pass'}, while imported ops are converted"
        )

    def sharing(part: str) -> list[Result]:
        return [peer for peer in peers if part in own and configs.get(peer.config, {}).get(part) == own[part]]

    other_targets = sharing("frontend")
    other_frontends = [peer for peer in sharing("target") if peer not in other_targets]
    return _between_halves(failure, other_frontends, other_targets)


def clears(peer: Result, failure: Result) -> bool:
    """Whether a result shows that the case can get past the failure. Compiling says nothing about running."""
    return peer.outcome == Outcome.PASS or (
        peer.outcome == Outcome.COMPILED and failure.stage == Stage.COMPILE
    )


def _whole_backend(failure: Result, peers: Sequence[Result]) -> Blame:
    if works := next((peer.config for peer in peers if clears(peer, failure)), None):
        return Blame(Side.BACKEND, f"the case works in {works}")
    if failure.outcome != Outcome.MISMATCH:
        return Blame(Side.BACKEND, f"it stops at {failure.stage}, inside the backend")
    return Blame(Side.UNDECIDED, "no other config passes the case")


def _between_halves(
    failure: Result, other_frontends: Sequence[Result], other_targets: Sequence[Result]
) -> Blame:
    target_works = next((peer.config for peer in other_frontends if clears(peer, failure)), None)
    frontend_works = next((peer.config for peer in other_targets if clears(peer, failure)), None)
    if target_works and frontend_works:
        return Blame(
            Side.PAIRING, f"the target works in {target_works}, and the frontend in {frontend_works}"
        )
    if target_works:
        return Blame(Side.FRONTEND, f"the same target works with another frontend, in {target_works}")
    if frontend_works:
        return Blame(Side.TARGET, f"the same frontend works on another target, in {frontend_works}")

    # With no config that works, what stays the same while the failure does is the likelier cause.
    def alike(peers: Sequence[Result]) -> str | None:
        same = (peer for peer in peers if (peer.outcome, peer.stage) == (failure.outcome, failure.stage))
        return next((peer.config for peer in same), None)

    any_frontend, any_target = alike(other_frontends), alike(other_targets)
    if any_frontend and not any_target:
        return Blame(Side.PROBABLY_TARGET, f"it fails alike with another frontend, in {any_frontend}")
    if any_target and not any_frontend:
        return Blame(Side.PROBABLY_FRONTEND, f"it fails alike on another target, in {any_target}")
    if any_frontend and any_target:
        return Blame(Side.UNDECIDED, "it fails alike with another frontend and on another target")
    return Blame(Side.UNDECIDED, "no config that shares its frontend or its target gets further")
