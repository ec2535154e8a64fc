"""Cases passed per op and per variant, on each config."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from harness.core.night import key_of
from harness.core.results import Outcome, Result
from harness.report.suspects import find_suspects
from harness.report.table import Column, Table, counts

AS_IT_IS = "(none)"  # in place of a variant's name


class Score(NamedTuple):
    passed: int
    compiled: int
    ran: int  # all but the skipped, and those below
    elsewhere: int  # failures that count against another op of their case

    @property
    def failed(self) -> int:
        return self.ran - self.passed - self.compiled

    def __str__(self) -> str:
        compiled = f" ({self.compiled} compiled)" if self.compiled else ""
        return f"{self.passed}/{self.ran}{compiled}" + (f" (+{self.elsewhere})" if self.elsewhere else "")


class _Use(NamedTuple):
    name: str
    result: Result
    counts: bool = True  # False for a failure that is another op's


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
        return [(sum(0 < score.passed == score.ran for score in column), len(column)) for column in scored]

    def failures(self, name: str) -> int:
        return sum(score.failed for score in self.rows[name] if score)

    def ranked(self, models_blocked: Mapping[str, int]) -> list[str]:
        return sorted(self.rows, key=lambda name: (-self.failures(name), -models_blocked.get(name, 0)))

    def as_table(self) -> Table:
        titles = [self.kind, *(["opsets"] if self.opsets else [])]
        rows = [
            [name, *([self.opsets.get(name, "")] if self.opsets else []), *scores]
            for name, scores in self.rows.items()
        ]
        return Table(self.title, [*map(Column, titles), *(Column(name, str) for name in self.configs)], rows)


def scores_table(matrices: Sequence[Matrix], models_blocked: Mapping[tuple[str, str], int]) -> Table:
    """A row for each op and config, for CSV, where a spreadsheet would take "3/4" for a date."""
    numbers = ("passed", "compiled", "cases", "failures of other ops", "failures", "models blocked")
    columns = [*map(Column, ("op", "opsets", "config")), *map(counts, numbers)]
    rows = [
        [op, matrix.opsets.get(op, ""), config, *score, score.failed, models_blocked.get((op, config), 0)]
        for matrix in matrices
        for op, scores in matrix.rows.items()
        for config, score in zip(matrix.configs, scores, strict=True)
        if score
    ]
    return Table("Op coverage", columns, rows)


def op_matrices(results: Iterable[Result]) -> list[Matrix]:
    """The op tables for ONNX and ATen, if they have cases. A failure counts only against its suspects."""
    cases = [result for result in results if not result.variant and result.outcome != Outcome.SKIPPED]
    suspects = find_suspects(cases)
    onnx: list[_Use] = []
    aten: list[_Use] = []
    for result in cases:
        counted = suspects.get(key_of(result), result.ops)
        for op in set(result.ops):
            (aten if _is_torch_op(op, result) else onnx).append(_Use(op, result, op in counted))
    matrices = [_matrix("ONNX ops", "op", onnx, _opsets(onnx)), _matrix("ATen ops", "op", aten, {})]
    return [matrix for matrix in matrices if matrix.rows]


def variant_matrix(results: Sequence[Result]) -> Matrix:
    """The table of variants. Only suites that have variants count, so that its rows can be compared."""
    suites = {result.suite for result in results if result.variant}
    ran = [result for result in results if result.suite in suites and result.outcome != Outcome.SKIPPED]
    return _matrix("Variants", "variant", [_Use(result.variant or AS_IT_IS, result) for result in ran], {})


def _is_torch_op(op: str, result: Result) -> bool:
    """Whether an op belongs in the ATen table. PyTorch's other ops have a namespace, and no opsets."""
    namespaced = "." in op and not op.startswith(("ai.", "com."))
    return op.startswith("aten.") or (namespaced and not result.opsets)


def _matrix(title: str, kind: str, uses: Sequence[_Use], opsets: dict[str, str]) -> Matrix:
    tallies: dict[tuple[str, str], list[tuple[bool, ...]]] = defaultdict(list)
    for name, r, own in uses:
        tallies[name, r.config].append(
            (r.outcome == Outcome.PASS, r.outcome == Outcome.COMPILED, own, not own)
        )
    scores = {key: Score(*map(sum, zip(*tally, strict=True))) for key, tally in tallies.items()}
    configs = sorted({config for _, config in scores})
    names = sorted({name for name, _ in scores}, key=lambda name: ("." in name, name.lower(), name))
    rows = {name: [scores.get((name, config)) for config in configs] for name in names}
    return Matrix(title, kind, configs, rows, opsets)


def _opsets(uses: Iterable[_Use]) -> dict[str, str]:
    """The versions of its domain at which each op was tried."""
    versions: dict[str, set[int]] = defaultdict(set)
    for op, result, _ in uses:
        domain = op.rpartition(".")[0]
        for name in (domain,) if domain else ("", "ai.onnx", *result.opsets):
            if name in result.opsets:
                versions[op].add(result.opsets[name])
                break
    return {op: _ranges(found) for op, found in versions.items()}


def _ranges(numbers: Iterable[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
