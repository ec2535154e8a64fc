"""How much of a run was checked. The terminal, the page and the Markdown summary all say it."""

from __future__ import annotations

from collections.abc import Sequence

from harness.core import text
from harness.core.results import Outcome, Result
from harness.xfail import Verdict

UNEXPECTED = frozenset(verdict.value for verdict in Verdict if verdict.unexpected)


def compared(results: Sequence[Result]) -> int:
    """How many results were compared with a reference: the passes and the mismatches."""
    return sum(result.outcome in (Outcome.PASS, Outcome.MISMATCH) for result in results)


def compared_sentence(results: Sequence[Result]) -> str:
    return f"{compared(results):,} of {text.count(len(results), 'result')} compared with a reference."


def as_expected(results: Sequence[Result], *, complete: bool) -> bool:
    """Whether the report may say "All as expected": the run is complete, judged, and not all skipped."""
    return (
        complete
        and all(result.verdict and result.verdict not in UNEXPECTED for result in results)
        and any(result.outcome != Outcome.SKIPPED for result in results)
    )
