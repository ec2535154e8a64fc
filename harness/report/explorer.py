"""The data behind the page's search, filters and result list. `assets/explorer.js` reads it."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

from harness.report import text
from harness.report.coverage import AS_IT_IS
from harness.report.findings import Findings
from harness.report.merge import key_of
from harness.report.reduced import inside
from harness.results import Outcome, Result

_MESSAGE_LIMIT = 4000  # a compiler's error can carry a whole module; results.jsonl keeps all of it


class _Columns:
    """Rows stored by column, each distinct value once: most results share their signature, ops and config."""

    def __init__(self) -> None:
        self._values: dict[str, dict[Hashable, int]] = {}
        self._codes: dict[str, list[int]] = {}

    def add(self, **row: Hashable) -> None:
        if not self._codes:
            self._values = {name: {} for name in row}
            self._codes = {name: [] for name in row}
        for name, value in row.items():
            values = self._values[name]
            self._codes[name].append(values.setdefault(value, len(values)))

    def encoded(self) -> dict[str, Any]:
        return {
            name: {"values": list(self._values[name]), "codes": self._codes[name]} for name in self._codes
        }


def explorer_data(found: Findings) -> tuple[str, str]:
    """JSON for the filters, and for the details, which the page parses only when it needs them."""
    cause_numbers = {key_of(r): number for number, group in enumerate(found.causes.values()) for r in group}
    patterns = {case: number for number, cases in enumerate(found.disagreements.values()) for case in cases}
    index, details = _Columns(), _Columns()
    for result in found.results:
        key = key_of(result)
        blame = found.blames.get(key)
        artifacts = inside(found.merged.origins[key], result.artifacts) if result.artifacts else None
        index.add(
            case=text.printable(result.case),
            config=result.config,
            suite=result.suite or "paths",
            kind="model" if result.suite in found.model_suites else "op",
            variant=result.variant or AS_IT_IS,
            outcome=result.outcome,
            stage=result.stage,
            verdict=result.verdict,
            ops=tuple(result.ops),
            cause=cause_numbers.get(key),
            pattern=patterns.get(result.case),
            blame=blame.side if blame else "",
            flags=_flags(result, flaky=key in found.flaky),
        )
        details.add(
            message=_shortened(result.message),
            reproduce=result.reproduce,
            artifacts=found.link(artifacts) if artifacts else "",
            expected=result.expected,
            reason=blame.reason if blame else "",
            reference=result.reference,
            tolerance=result.tolerance,
            property=result.property_check,
            error="" if result.max_error is None else f"{result.max_error:.3g}",
            memory="" if result.peak_memory is None else text.size(result.peak_memory),
            timings=", ".join(f"{name} {text.duration(seconds)}" for name, seconds in result.timings.items()),
        )
    causes = [
        {
            "outcome": cause.outcome,
            "stage": cause.stage,
            "signature": text.printable(cause.signature),
            "reduced": [
                {"config": reduced.config, "ops": reduced.ops, "link": found.link(reduced.folder)}
                for reduced in found.reduced.get(cause, [])
            ],
        }
        for cause in found.causes
    ]
    summary = {"count": len(found.results), "causes": causes, "columns": index.encoded()}
    return _script_json(summary), _script_json(details.encoded())


def _flags(result: Result, *, flaky: bool) -> tuple[str, ...]:
    flags = {
        "weak": result.weak and result.outcome == Outcome.PASS,
        "property-checked": result.property_check,
        "tolerance override": result.tolerance,
        "flaky": flaky,
    }
    return tuple(name for name, present in flags.items() if present)


def _shortened(message: str) -> str:
    left_out = len(message) - _MESSAGE_LIMIT
    rest = f"\n[{left_out:,} more characters in results.jsonl]" if left_out > 0 else ""
    return text.printable(message[:_MESSAGE_LIMIT]) + rest


def _script_json(data: object) -> str:
    """With no "<" in it, nothing in the data can end its script element."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
