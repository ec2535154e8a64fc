"""Cases passed per op and per variant, on each config."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from harness.core.results import Outcome, Result
from harness.report.table import Column, Table, counts

AS_IT_IS = "(none)"  # in place of a variant's name


class Score(NamedTuple):
    passed: int
    compiled: int
    ran: int  # all but the skipped

    def __str__(self) -> str:
        return f"{self.passed}/{self.ran}" + (f" ({self.compiled} compiled)" if self.compiled else "")


@dataclass(frozen=True)
class Matrix:
    title: str
    kind: str  # what a row is: "op" or "variant"
    configs: list[str]
    rows: dict[str, list[Score | None]]  # None: no case ran
    opsets: dict[str, str]  # by op; empty where ops have no versions

    def fully_passing(self) -> list[tuple[int, int]]:
        """For each config, the rows whose cases all pass, and the rows that have cases."""
        columns = [[row[index] for row in self.rows.values()] for index in range(len(self.configs))]
        scored = [[score for score in column if score] for column in columns]
        return [(sum(score.passed == score.ran for score in column), len(column)) for column in scored]

    def as_table(self) -> Table:
        titles = [self.kind, *(["opsets"] if self.opsets else [])]
        rows = [
            [name, *([self.opsets.get(name, "")] if self.opsets else []), *scores]
            for name, scores in self.rows.items()
        ]
        return Table(self.title, [*map(Column, titles), *(Column(name, str) for name in self.configs)], rows)


def scores_table(matrices: Sequence[Matrix]) -> Table:
    """The long form, for CSV: a spreadsheet would take "3/4" for a date."""
    columns = [*map(Column, ("op", "opsets", "config")), *map(counts, ("passed", "compiled", "cases"))]
    rows = [
        [op, matrix.opsets.get(op, ""), config, *score]
        for matrix in matrices
        for op, scores in matrix.rows.items()
        for config, score in zip(matrix.configs, scores, strict=True)
        if score
    ]
    return Table("Op coverage", columns, rows)


def op_matrices(results: Iterable[Result]) -> list[Matrix]:
    """One for ONNX and one for ATen, if they have cases. A case counts once for each op in it."""
    cases = [result for result in results if not result.variant and result.outcome != Outcome.SKIPPED]
    onnx: list[tuple[str, Result]] = []
    aten: list[tuple[str, Result]] = []
    for result in cases:
        for op in set(result.ops):
            (aten if _is_torch_op(op, result) else onnx).append((op, result))
    matrices = [_matrix("ONNX ops", "op", onnx, _opsets(onnx)), _matrix("ATen ops", "op", aten, {})]
    return [matrix for matrix in matrices if matrix.rows]


def variant_matrix(results: Sequence[Result]) -> Matrix:
    """Only the suites that have variants count, so that the rows can be compared."""
    suites = {result.suite for result in results if result.variant}
    ran = [result for result in results if result.suite in suites and result.outcome != Outcome.SKIPPED]
    return _matrix("Variants", "variant", [(result.variant or AS_IT_IS, result) for result in ran], {})


def _is_torch_op(op: str, result: Result) -> bool:
    """Custom and higher-order ops go with the ATen ops: they have a namespace, and their case no opsets."""
    namespaced = "." in op and not op.startswith(("ai.", "com."))
    return op.startswith("aten.") or (namespaced and not result.opsets)


def _matrix(title: str, kind: str, uses: Sequence[tuple[str, Result]], opsets: dict[str, str]) -> Matrix:
    frame = pd.DataFrame(
        [(name, r.config, r.outcome == Outcome.PASS, r.outcome == Outcome.COMPILED, 1) for name, r in uses],
        columns=["name", "config", *Score._fields],
        dtype=object,  # an Arrow string column would refuse a name that is not valid Unicode
    ).astype(dict.fromkeys(Score._fields, "int64"))
    totals = frame.groupby(["name", "config"], sort=False).sum()
    scores = {key: Score(*map(int, values)) for key, *values in totals.itertuples(name=None)}
    configs = sorted({config for _, config in scores})
    names = sorted({name for name, _ in scores}, key=lambda name: ("." in name, name.lower(), name))
    rows = {name: [scores.get((name, config)) for config in configs] for name in names}
    return Matrix(title, kind, configs, rows, opsets)


def _opsets(uses: Iterable[tuple[str, Result]]) -> dict[str, str]:
    """The versions of its domain at which each op was tried."""
    versions: dict[str, set[int]] = defaultdict(set)
    for op, result in uses:
        domain = op.rpartition(".")[0]
        for name in (domain,) if domain else ("", "ai.onnx", *result.opsets):
            if name in result.opsets:
                versions[op].add(result.opsets[name])
                break
    return {op: _ranges(found) for op, found in versions.items()}


def _ranges(numbers: Iterable[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
