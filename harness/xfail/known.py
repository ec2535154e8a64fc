"""The causes of failure that a config's lists know, whichever cases they are listed for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.core.failure import names_no_op, without_ops
from harness.core.options import VARIANTS
from harness.core.results import Cause, Outcome
from harness.xfail.entries import Group, list_in_force
from harness.xfail.listfile import read_list


def known_causes(folders: Mapping[str, Path], lineage: Sequence[str]) -> dict[Cause, str]:
    """Each with the suite that lists it. `folders` holds each suite's lists, and `lineage` names a config."""
    known: dict[Cause, str] = {}
    for suite, folder in folders.items():
        path = list_in_force(folder, suite, lineage)
        for group in read_list(path).groups if path else ():
            causes = (
                Cause(outcome, stage, group.signature) for outcome in group.outcomes for stage in group.stages
            )
            known |= {cause: suite for cause in causes if cause not in known and _is_specific(cause, group)}
    return known


def _is_specific(cause: Cause, group: Group) -> bool:
    """A mismatch listed with no ops would hide all others, and one on a rare dtype those of its whole op."""
    if not cause.outcome.failed or not cause.signature or group.flaky:
        return False
    if names_no_op(cause.outcome, cause.stage) and cause.signature == without_ops(cause.signature):
        return False
    only_variants = all(name.partition("/")[0] in VARIANTS for name in group.cases)
    return not (cause.outcome == Outcome.MISMATCH and only_variants)
