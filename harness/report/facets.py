"""Coverage below the op: for each facet of an op, the cases that tried it on each config."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from harness.core import text
from harness.core.facets import Facet, Facets
from harness.core.format import formats
from harness.core.night import Key, key_of
from harness.core.results import Outcome, Result, Stage
from harness.report.table import Column, Table, counts

_ORDER = {facet.value: place for place, facet in enumerate(Facet)}


class Grids:
    """A failure counts only against its suspects, and a case that was not run counts for nothing."""

    def __init__(self, results: Sequence[Result], suspects: Mapping[Key, Collection[str]]) -> None:
        self._cases: Counter[tuple[str, str, str]] = Counter()  # by config, op and facet
        self._passed: Counter[tuple[str, str, str]] = Counter()
        ops: dict[str, set[str]] = defaultdict(set)
        for result in results:
            ops[result.config].update(result.facets)
            if result.outcome == Outcome.PASS:
                cells = _cells(result, result.facets)
                self._cases.update(cells)
                self._passed.update(cells)
            elif result.outcome.failed and result.stage not in (Stage.LOAD, Stage.REFERENCE):
                self._cases.update(_cells(result, suspects.get(key_of(result), ())))
        self._facets: Facets = {}
        self._ops = {config: self._with_untried(ops[config]) for config in sorted(ops) if ops[config]}
        for _, op, facet in sorted(self._cases):
            if facet not in self._facets.setdefault(op, []):
                self._facets[op].append(facet)
        for facets in self._facets.values():
            facets.sort(key=_place)

    def _with_untried(self, ops: set[str]) -> list[str]:
        for format in formats():
            allowed = format.facets_allowed(ops)
            self._facets |= allowed
            ops = ops | allowed.keys()
        return sorted(ops)

    def as_table(self) -> Table:
        columns = [*map(Column, ("config", "op", "facet", "value")), *map(counts, ("cases", "passed"))]
        cells = (
            (config, op, facet)
            for config, ops in self._ops.items()
            for op in ops
            for facet in self._facets.get(op, ())
        )
        rows = [[*cell[:2], *cell[2].partition(":")[::2], *self._score(cell)] for cell in cells]
        return Table("Coverage", columns, rows)

    def for_page(self, ops: Collection[str]) -> dict[str, object]:
        """By op: its configs, and for each facet the cases and the passes on each of them."""
        grids: dict[str, object] = {}
        having = {config: set(own) for config, own in self._ops.items()}
        for op in filter(self._facets.get, sorted(ops)):
            configs = [config for config in having if op in having[config]]
            rows = [
                [text.printable(facet), *(n for config in configs for n in self._score((config, op, facet)))]
                for facet in self._facets[op]
            ]
            grids[op] = {"configs": configs, "rows": rows}
        return grids

    def _score(self, cell: tuple[str, str, str]) -> tuple[int, int]:
        return self._cases.get(cell, 0), self._passed.get(cell, 0)


def _cells(result: Result, ops: Collection[str]) -> list[tuple[str, str, str]]:
    return [(result.config, op, facet) for op in ops for facet in result.facets.get(op, ())]


def _place(facet: str) -> tuple[int, str, int]:
    """Values stay in the schema's order under their names, and versions go by number."""
    kind, _, value = facet.partition(":")
    return _ORDER.get(kind, len(_ORDER)), value.rpartition("=")[0], int(value) if value.isdecimal() else 0
