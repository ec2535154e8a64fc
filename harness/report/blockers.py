"""What to fix first: the failures of whole models, joined to the results of op cases on the same config."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.core.night import key_of
from harness.core.results import Cause, Outcome, Result, Stage
from harness.report.suspects import find_suspects, named_ops
from harness.report.table import Column, Table, counts


@dataclass
class Blocker:
    config: str
    what: str | Cause  # an op, or a cause that no op explains
    models: list[str] = field(default_factory=list)
    alone: list[str] = field(default_factory=list)  # the models that have no other known blocker
    cases: list[str] = field(default_factory=list)  # failing op cases, those with the fewest ops first


class _OpEvidence:
    """What one config's op cases say about each op."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.failures_by_op: dict[str, list[Result]] = defaultdict(list)
        self.failures_by_cause: dict[Cause, list[Result]] = defaultdict(list)
        working: set[str] = set()
        failures = []
        blamed = find_suspects(results)
        for result in sorted(
            results, key=lambda result: (len(result.ops), bool(result.variant), result.case)
        ):
            if result.outcome in (Outcome.PASS, Outcome.COMPILED):
                working.update(result.ops)
            elif result.outcome.failed:
                self.failures_by_cause[Cause.of(result)].append(result)
                for op in blamed[key_of(result)]:
                    self.failures_by_op[op].append(result)
                if _compiler_failed(result):
                    failures.append(result)
        # Ops that work in no case, with the stages at which they fail, and the causes each op is known for.
        self.broken: dict[str, set[Stage]] = defaultdict(set)
        self.culprits: dict[Cause, set[str]] = defaultdict(set)
        for failure in failures:
            ops = set(failure.ops)
            if len(suspects := ops - working) == 1:
                self.broken[suspects.pop()].add(failure.stage)
            # Any op can give wrong values, so sharing that signature with a model says nothing.
            if len(ops) == 1 and failure.signature and failure.outcome != Outcome.MISMATCH:
                self.culprits[Cause.of(failure)] |= ops

    def blockers_of(self, model: Result) -> list[str | Cause]:
        cause, ops = Cause.of(model), set(model.ops)
        if not _compiler_failed(model):
            return [cause]
        direct = named_ops(model) or ops & self.culprits.get(cause, set())
        broken = ops & self.broken.keys()
        explained = direct or any(model.stage in self.broken[op] for op in broken)
        return [*sorted(direct | broken), *([] if explained else [cause])]

    def cases_for(self, what: str | Cause) -> list[str]:
        failures = self.failures_by_cause[what] if isinstance(what, Cause) else self.failures_by_op[what]
        return [failure.case for failure in failures]


def _compiler_failed(result: Result) -> bool:
    return result.outcome.failed and result.stage not in (Stage.LOAD, Stage.REFERENCE)


def find_blockers(models: Sequence[Result], op_cases: Sequence[Result]) -> list[Blocker]:
    """Ranked by the models each blocks, then by those it alone blocks."""
    failed = [model for model in models if model.outcome.failed]
    blockers: dict[tuple[str, str | Cause], Blocker] = {}
    for config in {model.config for model in failed}:
        evidence = _OpEvidence([result for result in op_cases if result.config == config])
        for model in (model for model in failed if model.config == config):
            found = evidence.blockers_of(model)
            for what in found:
                if (config, what) not in blockers:
                    blockers[config, what] = Blocker(config, what, cases=evidence.cases_for(what))
                blockers[config, what].models.append(model.case)
                if len(found) == 1:
                    blockers[config, what].alone.append(model.case)
    return sorted(blockers.values(), key=lambda b: (-len(b.models), -len(b.alone), b.config, str(b.what)))


def blockers_table(blockers: Sequence[Blocker]) -> Table:
    columns = [
        *map(Column, ("blocker", "kind", "config")),
        *map(counts, ("models blocked", "blocked by it alone", "failing op cases")),
        *map(Column, ("smallest op cases", "models")),
    ]
    rows = [
        [
            str(blocker.what),
            "cause" if isinstance(blocker.what, Cause) else "op",
            blocker.config,
            *map(len, (blocker.models, blocker.alone, blocker.cases)),
            ", ".join(blocker.cases[:3]),
            ", ".join(blocker.models),
        ]
        for blocker in blockers
    ]
    return Table("Blockers", columns, rows)
