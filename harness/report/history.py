"""What several rounds of runs show: the pass rate over time, and flaky cases."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from harness.core import text
from harness.core.results import Outcome
from harness.report.merge import Key, Merged
from harness.report.table import Column, Table, counts
from harness.report.totals import pass_rate


def round_label(round_: Merged) -> str:
    first = round_.runs[0]
    return first.info.started[:16].replace("T", " ") or first.folder.name


def pass_rates(rounds: Sequence[Merged]) -> dict[str, list[float | None]]:
    """A series for each config, and for each suite if there are several: their rates are not comparable."""
    tallies: dict[tuple[str, str], list[Counter[Outcome]]] = defaultdict(lambda: [Counter() for _ in rounds])
    for index, round_ in enumerate(rounds):
        for result in round_.results.values():
            tallies[result.suite, result.config][index][result.outcome] += 1
    several = len({suite for suite, _ in tallies}) > 1
    return {
        f"{suite or 'paths'} on {config}" if several else config: [pass_rate(tally) for tally in series]
        for (suite, config), series in sorted(tallies.items())
    }


def history_table(rounds: Sequence[Merged], rates: dict[str, list[float | None]]) -> Table:
    columns = [Column("started (UTC)"), counts("results"), *(Column(name, text.percent) for name in rates)]
    rows = []
    for index, round_ in enumerate(rounds):
        before = rounds[max(index - 1, 0)].toolchain
        new = [
            f"{name} {version}" for name, version in round_.toolchain.items() if before.get(name) != version
        ]
        shares = [series[index] for series in rates.values()]
        rows.append([round_label(round_), len(round_.results), *shares, ", ".join(new)])
    return Table("Pass rate over time", [*columns, Column("new versions")], rows)


def flaky_cases(rounds: Sequence[Merged]) -> dict[Key, list[Outcome]]:
    """Cases that went back to an outcome they had left. One change alone is a fix or a regression."""
    outcomes: dict[Key, list[Outcome]] = defaultdict(list)
    for round_ in rounds:
        for key, result in round_.results.items():
            # Whether a case is skipped or only compiled depends on the machine, not on the case.
            if result.outcome not in (Outcome.SKIPPED, Outcome.COMPILED):
                outcomes[key].append(result.outcome)
    return {key: seen for key, seen in outcomes.items() if _changes(seen) >= len(set(seen))}


def _changes(outcomes: Sequence[Outcome]) -> int:
    return sum(1 for _ in groupby(outcomes)) - 1


def flaky_table(flaky: dict[Key, list[Outcome]]) -> Table:
    columns = [Column("case"), Column("config"), counts("changes"), Column("outcomes, oldest first")]
    ranked = sorted(flaky.items(), key=lambda item: (-_changes(item[1]), item[0]))
    return Table("Flaky cases", columns, [[*key, _changes(seen), ", ".join(seen)] for key, seen in ranked])
