"""The latest change of each result in a history, and the night on which it began."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from harness.core.night import Key
from harness.core.results import Cause, Outcome, Stage
from harness.report.history import Absence, History, Span, with_ends
from harness.report.table import Column, Table

FLAKY_NIGHTS = 14  # a case stays flaky for this long after it last went back
SETTLED_NIGHTS = 3  # a flaky case that fails on this many nights running is broken


class Kind(StrEnum):
    BROKE = "broke"
    CHANGED = "changed"
    FIXED = "fixed"
    REMOVED = "removed"
    FLAKY = "flaky"


class Change(NamedTuple):
    kind: Kind
    since: int  # the night on which it began
    before_night: int  # the last night on which the state before it was seen
    before: Cause
    after: Cause | None  # None: removed

    @property
    def cause(self) -> Cause:
        """The new failure, or for a fix or a removal the earlier state."""
        return self.after if self.after and self.after.outcome.failed else self.before


class _Seen(NamedTuple):
    first: int
    last: int
    state: Cause


def kind_of(old: Cause, new: Cause) -> Kind | None:
    """How a result changed between two nights. None if it did not, or one did not get far enough to tell."""
    if old.outcome.failed and new.outcome.failed:
        return Kind.CHANGED if old != new else None
    if new.outcome.failed and would_show(old, new):
        return Kind.BROKE
    if old.outcome.failed and would_show(new, old):
        return Kind.FIXED
    return None


def would_show(success: Cause, failure: Cause) -> bool:
    """Whether a successful night got far enough to have shown this failure. A compile alone may not have."""
    return success.outcome == Outcome.PASS or (
        success.outcome == Outcome.COMPILED and failure.stage not in (Stage.RUN, Stage.COMPARE)
    )


def find_changes(history: History) -> dict[Key, Change]:
    """The latest change of each result: newest first, and within a night the worst first."""
    nights, order = len(history.nights), list(Kind)
    found = {
        key: change
        for key, spans in history.spans.items()
        if len(spans) > 1 and (change := _latest_change(spans, nights))
    }
    return dict(sorted(found.items(), key=lambda item: (-item[1].since, order.index(item[1].kind), item[0])))


def _latest_change(spans: Sequence[Span], nights: int) -> Change | None:
    seen = [
        _Seen(first, last, state)
        for first, last, state in with_ends(spans, nights)
        if isinstance(state, Cause)
    ]
    if spans[-1].state == Absence.REMOVED:
        return Change(Kind.REMOVED, spans[-1].night, seen[-1].last, seen[-1].state, None)
    # Whether a case is skipped or only compiled depends on the machine, not on the case.
    seen = [each for each in seen if each.state.outcome != Outcome.SKIPPED]
    if flaky := _flakiness([each for each in seen if each.state.outcome != Outcome.COMPILED], nights):
        return flaky
    change, known = None, None
    for each in seen:
        if known and (kind := kind_of(known.state, each.state)):
            change = Change(kind, each.first, known.last, known.state, each.state)
        elif known and each.state.outcome == Outcome.COMPILED and known.state.outcome != Outcome.COMPILED:
            continue  # it says less than what is known
        elif known and each.state.outcome.failed and not known.state.outcome.failed:
            change = None  # run for the first time: an earlier fix of its compile is no longer the news
        known = each
    return change


def _flakiness(seen: Sequence[_Seen], nights: int) -> Change | None:
    """The change if a result is flaky, else None.

    It is flaky if it recently returned to an earlier outcome, either after a single night or repeatedly, and
    has not since failed for `SETTLED_NIGHTS` in a row.
    """
    stays = [list(group) for _, group in groupby(seen, lambda each: each.state.outcome)]
    if len(stays) < 3 or stays[-1][0].first < nights - FLAKY_NIGHTS:
        return None
    start = len(stays) - 2  # the stay before the changes began to follow each other closely
    while start > 0 and _length(stays[start]) < FLAKY_NIGHTS:
        start -= 1
    stays = stays[start:]
    outcomes = [stay[0].state.outcome for stay in stays]
    if outcomes[-1] not in outcomes[:-1] or (outcomes[-1].failed and _length(stays[-1]) >= SETTLED_NIGHTS):
        return None
    if _length(stays[-2]) > 1 and len(outcomes) - len(set(outcomes)) < 2:
        return None
    failure = next(each.state for each in reversed(seen) if each.state.outcome.failed)
    return Change(Kind.FLAKY, stays[1][0].first, stays[0][-1].last, stays[0][-1].state, failure)


def _length(stay: Iterable[_Seen]) -> int:
    return sum(each.last - each.first + 1 for each in stay)


def changes_table(changes: dict[Key, Change], history: History) -> Table:
    titles = ("case", "config", "change", "since", "last_night", "before", "now")
    rows = [
        [
            *key,
            change.kind,
            history.nights[change.since].name,
            change.since == len(history.nights) - 1,
            change.before.describe(),
            Cause.of(history.results[key]).describe() if key in history.results else "",
        ]
        for key, change in changes.items()
    ]
    return Table("Changes", [Column(title) for title in titles], rows)
