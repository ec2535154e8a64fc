"""Where configs disagree, and whether each failure is the frontend's or the target's."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from harness.core.results import Outcome, Result, Stage
from harness.report.merge import Key, key_of
from harness.report.table import Column, Table, counts

Configs = Mapping[str, Mapping[str, str]]

# The upstream frontend's passes run inside the compiler, so its failures show at stage `compile`.
_TORCH_DIALECT = re.compile(r"\b(?:onnx|torch|aten)\.\w|\bConvertTorch")


class Side(StrEnum):
    FRONTEND = "frontend"
    TARGET = "target"
    PAIRING = "pairing"  # each works with another partner
    PROBABLY_FRONTEND = "probably frontend"
    PROBABLY_TARGET = "probably target"
    CASE = "case"  # it could not be loaded, or its reference failed
    UNDECIDED = "undecided"


class Blame(NamedTuple):
    side: Side
    reason: str


def by_case(results: Iterable[Result]) -> dict[str, list[Result]]:
    cases: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        cases[result.case].append(result)
    return cases


def blame_failures(results: Iterable[Result], configs: Configs) -> dict[Key, Blame]:
    return {
        key_of(result): _blame(result, peers, configs)
        for peers in by_case(results).values()
        for result in peers
        if result.outcome.failed
    }


def _blame(failure: Result, peers: Sequence[Result], configs: Configs) -> Blame:
    if failure.stage in (Stage.LOAD, Stage.REFERENCE):
        return Blame(Side.CASE, f"it stops at {failure.stage}, before any compiler")
    if failure.stage in (Stage.IMPORT, Stage.LOWER):
        return Blame(Side.FRONTEND, f"it stops at {failure.stage}, before the target")
    if failure.stage == Stage.COMPILE and _TORCH_DIALECT.search(failure.signature):
        return Blame(
            Side.FRONTEND, "it stops in the torch dialect, which the frontend's passes should remove"
        )
    other_frontends = _sharing(failure, peers, configs, same="target", other="frontend")
    other_targets = _sharing(failure, peers, configs, same="frontend")
    target_works = next((peer.config for peer in other_frontends if _clears(peer, failure)), None)
    frontend_works = next((peer.config for peer in other_targets if _clears(peer, failure)), None)
    if target_works and frontend_works:
        return Blame(
            Side.PAIRING, f"the target works in {target_works}, and the frontend in {frontend_works}"
        )
    if target_works:
        return Blame(Side.FRONTEND, f"the same target works with another frontend, in {target_works}")
    if frontend_works:
        return Blame(Side.TARGET, f"the same frontend works on another target, in {frontend_works}")
    return _guess(failure, other_frontends, other_targets)


def _guess(failure: Result, other_frontends: Sequence[Result], other_targets: Sequence[Result]) -> Blame:
    """With no config that works, what stays the same while the failure does is the likelier cause."""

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


def _sharing(
    failure: Result, peers: Sequence[Result], configs: Configs, *, same: str, other: str | None = None
) -> list[Result]:
    own = configs.get(failure.config, {})
    return [
        peer
        for peer in peers
        if peer is not failure
        and same in own
        and (parts := configs.get(peer.config, {})).get(same) == own[same]
        and (other is None or parts.get(other) != own.get(other))
    ]


def _clears(peer: Result, failure: Result) -> bool:
    """A case that was only compiled says nothing about a failure to run."""
    return peer.outcome == Outcome.PASS or (
        peer.outcome == Outcome.COMPILED and failure.stage == Stage.COMPILE
    )


def blame_table(blames: Mapping[Key, Blame]) -> Table:
    tally = Counter((config, blame.side) for (_, config), blame in blames.items())
    sides = [side for side in Side if any(side == seen for _, seen in tally)]
    configs = sorted({config for config, _ in tally})
    rows = [[config, *(tally[config, side] for side in sides)] for config in configs]
    return Table("Frontend or target", [Column("config"), *map(counts, sides)], rows)


def disagreements(results: Iterable[Result], configs: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """Cases that work on one config and fail on another, by what each config did. Largest group first."""
    patterns: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for case, peers in by_case(results).items():
        if any(failure.outcome.failed and _clears(peer, failure) for failure in peers for peer in peers):
            marks = {peer.config: "fail" if peer.outcome.failed else peer.outcome.value for peer in peers}
            patterns[tuple(marks.get(config, "") for config in configs)].append(case)
    return dict(sorted(patterns.items(), key=lambda item: (-len(item[1]), item[0])))


def disagreements_table(patterns: Mapping[tuple[str, ...], Sequence[str]], configs: Sequence[str]) -> Table:
    rows = [[len(cases), *marks, cases[0]] for marks, cases in patterns.items()]
    return Table("Where configs disagree", [counts("cases"), *map(Column, configs), Column("example")], rows)
