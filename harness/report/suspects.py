"""Which of a failing case's ops the failure counts against."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from harness.core.night import Key, key_of
from harness.core.results import Outcome, Result, fault_of


def find_suspects(op_cases: Sequence[Result]) -> dict[Key, frozenset[str]]:
    """For each failure, the ops that it counts against, which may be none.

    They are the ops that the failure names. Failing that, they are those of its ops that pass no one-op case
    and have the fewest passes, on the same config and variant.
    """
    passes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    alone: dict[tuple[str, str], set[str]] = defaultdict(set)
    for result in op_cases:
        if result.outcome in (Outcome.PASS, Outcome.COMPILED):
            passes[result.config, result.variant].update(ops := set(result.ops))
            if len(ops) == 1:
                alone[result.config, result.variant] |= ops

    def suspects(failure: Result) -> frozenset[str]:
        ops, where = frozenset(failure.ops), (failure.config, failure.variant)
        if direct := (ops if len(ops) == 1 else named_ops(failure)):
            return direct
        unproven = {op: passes[where][op] for op in ops - alone[where]}
        fewest = min(unproven.values(), default=0)
        return frozenset(op for op, number in unproven.items() if number == fewest)

    return {key_of(result): suspects(result) for result in op_cases if result.outcome.failed}


def named_ops(failure: Result) -> frozenset[str]:
    return frozenset(fault_of(failure).ops).intersection(failure.ops)
