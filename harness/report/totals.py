"""Counts per config, and failures grouped by cause."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from harness.core import text
from harness.core.results import Cause, Outcome, Result
from harness.report.table import Column, Table, counts


def stable_id(*parts: str) -> str:
    """A short hash for links. It depends only on `parts`, so a link still works in a later report."""
    return hashlib.sha256("\0".join(parts).encode("utf-8", "backslashreplace")).hexdigest()[:10]


def pass_rate(outcomes: Counter[Outcome]) -> float | None:
    """Passes over the results that were not skipped. `compiled` is not a pass."""
    ran = outcomes.total() - outcomes[Outcome.SKIPPED]
    return outcomes[Outcome.PASS] / ran if ran else None


def outcomes_by_config(results: Iterable[Result]) -> dict[str, Counter[Outcome]]:
    totals: dict[str, Counter[Outcome]] = defaultdict(Counter)
    for result in results:
        totals[result.config][result.outcome] += 1
    return dict(sorted(totals.items()))


def totals_table(results: Sequence[Result]) -> Table:
    totals = outcomes_by_config(results)
    seen = [o for o in Outcome if o == Outcome.PASS or any(outcomes[o] for outcomes in totals.values())]
    columns = [Column("config"), counts("cases"), *map(counts, seen), Column("pass rate", text.percent)]
    rows = [
        [config, outcomes.total(), *(outcomes[outcome] for outcome in seen), pass_rate(outcomes)]
        for config, outcomes in totals.items()
    ]
    return Table("Totals", columns, rows)


def causes_table(causes: dict[Cause, list[Result]]) -> Table:
    titles = ("outcome", "stage", "signature", "configs", "example", "notes", "links")
    rows = [
        [
            len(group),
            *cause,
            ", ".join(sorted({result.config for result in group})),
            group[0].case,
            " ".join(dict.fromkeys(note for result in group for note in result.notes)),
            " ".join(dict.fromkeys(link for result in group for link in result.links)),
        ]
        for cause, group in causes.items()
    ]
    return Table("Failures by cause", [counts("results"), *map(Column, titles)], rows)
