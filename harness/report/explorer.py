"""The data behind the page's search, filters and result list. `assets/explorer.js` reads it."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence

from harness.core import text
from harness.core.results import Outcome, Result
from harness.report.coverage import AS_IT_IS
from harness.report.findings import Findings
from harness.report.merge import key_of
from harness.report.reduced import inside

_MESSAGE_LIMIT = 4000  # a compiler's error can carry a whole module; results.jsonl keeps all of it

_Columns = dict[str, Sequence[Hashable]]


def explorer_data(found: Findings) -> tuple[str, str]:
    """JSON for the filters, and for the details, which the page parses only when it needs them."""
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
    index = {"count": len(found.results), "causes": causes, "columns": _encoded(_filter_columns(found))}
    return _script_json(index), _script_json(_encoded(_detail_columns(found)))


def _filter_columns(found: Findings) -> _Columns:
    results = found.results
    keys = [key_of(result) for result in results]
    causes = {key_of(r): number for number, group in enumerate(found.causes.values()) for r in group}
    patterns = {case: number for number, cases in enumerate(found.disagreements.values()) for case in cases}
    return {
        "case": [text.printable(r.case) for r in results],
        "config": [r.config for r in results],
        "suite": [r.suite or "paths" for r in results],
        "kind": ["model" if r.suite in found.model_suites else "op" for r in results],
        "variant": [r.variant or AS_IT_IS for r in results],
        "outcome": [r.outcome for r in results],
        "stage": [r.stage for r in results],
        "verdict": [r.verdict for r in results],
        "ops": [tuple(r.ops) for r in results],
        "cause": [causes.get(key) for key in keys],
        "pattern": [patterns.get(r.case) for r in results],
        "blame": [found.blames[key].side if key in found.blames else "" for key in keys],
        "flags": [_flags(r, flaky=key in found.flaky) for r, key in zip(results, keys, strict=True)],
    }


def _detail_columns(found: Findings) -> _Columns:
    results = found.results
    blames = [found.blames.get(key_of(result)) for result in results]
    return {
        "message": [r.message and _shortened(r.message) for r in results],
        "reproduce": [r.reproduce for r in results],
        "artifacts": [r.artifacts and _artifacts_link(found, r) for r in results],
        "expected": [r.expected for r in results],
        "reason": [blame.reason if blame else "" for blame in blames],
        "reference": [r.reference for r in results],
        "tolerance": [r.tolerance for r in results],
        "property": [r.property_check for r in results],
        "error": ["" if r.max_error is None else f"{r.max_error:.3g}" for r in results],
        "memory": ["" if r.peak_memory is None else text.size(r.peak_memory) for r in results],
        "timings": [_timings(r) for r in results],
    }


def _encoded(columns: _Columns) -> dict[str, object]:
    """Stores each distinct value of a column once: most results share their config, ops and outcome."""
    encoded: dict[str, object] = {}
    for name, column in columns.items():
        codes = {value: code for code, value in enumerate(dict.fromkeys(column))}
        encoded[name] = {"values": list(codes), "codes": [codes[value] for value in column]}
    return encoded


def _artifacts_link(found: Findings, result: Result) -> str:
    folder = inside(found.merged.origins[key_of(result)], result.artifacts)
    return found.link(folder) if folder else ""


def _timings(result: Result) -> str:
    shown = {name: text.duration(seconds) for name, seconds in result.timings.items()}
    if result.cached:
        shown["compile"] = "cached"
    return ", ".join([f"{name} {time}" for name, time in shown.items()])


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
