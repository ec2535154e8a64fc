"""Where configs disagree, and whether each failure is the frontend's or the target's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness.core.blame import Blame, Configs, Side, blame, clears
from harness.core.night import Key, key_of
from harness.core.results import Result
from harness.report.table import Column, Table, counts


def by_case(results: Iterable[Result]) -> dict[str, list[Result]]:
    cases: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        cases[result.case].append(result)
    return cases


def blame_failures(results: Iterable[Result], configs: Configs) -> dict[Key, Blame]:
    return {
        key_of(result): blame(result, peers, configs)
        for peers in by_case(results).values()
        for result in peers
        if result.outcome.failed
    }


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
        if any(failure.outcome.failed and clears(peer, failure) for failure in peers for peer in peers):
            marks = {peer.config: "fail" if peer.outcome.failed else peer.outcome.value for peer in peers}
            patterns[tuple(marks.get(config, "") for config in configs)].append(case)
    return dict(sorted(patterns.items(), key=lambda item: (-len(item[1]), item[0])))


def disagreements_table(patterns: Mapping[tuple[str, ...], Sequence[str]], configs: Sequence[str]) -> Table:
    rows = [[len(cases), *marks, cases[0]] for marks, cases in patterns.items()]
    return Table("Where configs disagree", [counts("cases"), *map(Column, configs), Column("example")], rows)
