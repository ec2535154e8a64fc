"""The data behind the page's search, filters and result list. `assets/scripts/data.js` reads it."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from pathlib import Path

from harness.core import text
from harness.core.night import Key
from harness.core.results import Cause, Outcome, Result
from harness.report.changes import Kind
from harness.report.conclusion import UNEXPECTED
from harness.report.coverage import AS_IT_IS
from harness.report.findings import Findings
from harness.report.history import Absence
from harness.report.links import Links
from harness.report.totals import stable_id
from harness.runner.artifacts import folders_of

_MESSAGE_LIMIT = 4000  # a compiler's error can carry a whole module; results.jsonl keeps all of it

_Columns = dict[str, Sequence[Hashable]]


def explorer_data(found: Findings) -> dict[str, str]:
    """JSON by name. The page parses "index" when it opens, and the others when it needs them."""
    links = Links(found.out)
    nights, spans = _nights(found)
    index = {
        "count": len(found.results),
        "unexpected": sorted(UNEXPECTED),
        "failed": [outcome for outcome in Outcome if outcome.failed],
        "causes": {stable_id(*cause): _cause(found, cause, links) for cause in found.causes},
        "nights": nights,
        "columns": _encoded(_filter_columns(found) | _change_columns(found) | {"spans": spans}),
    }
    parts: dict[str, object] = {"index": index, "detail": _encoded(_detail_columns(found, links))}
    parts["grids"] = found.grids.for_page({op for matrix in found.op_matrices for op in matrix.rows})
    if found.several_nights:
        parts["trends"] = found.trends.for_page(found.keys)
    return {name: _script_json(part) for name, part in parts.items()}


def _cause(found: Findings, cause: Cause, links: Links) -> dict[str, object]:
    reduced = [
        {"config": each.config, "ops": each.ops, **folder._asdict()}
        for each in found.reduced.get(cause, [])
        if (folder := links.folder(each.run_folder, each.folder))
    ]
    return {**cause._asdict(), "signature": text.printable(cause.signature), "reduced": reduced}


def _filter_columns(found: Findings) -> _Columns:
    results, keys = found.results, found.keys
    ids = {cause: stable_id(*cause) for cause in found.causes}
    patterns: dict[str, str] = {}
    for marks, cases in found.disagreements.items():
        patterns |= dict.fromkeys(cases, found.pattern_id(marks))
    varied = {result.suite for result in results if result.variant}
    return {
        "case": [text.printable(r.case) for r in results],
        "config": [r.config for r in results],
        "suite": [r.suite or "paths" for r in results],
        "kind": ["model" if r.suite in found.model_suites else "op" for r in results],
        "variant": [r.variant or AS_IT_IS for r in results],
        "varied": ["yes" if r.suite in varied else "" for r in results],
        "outcome": [r.outcome for r in results],
        "stage": [r.stage for r in results],
        "verdict": [r.verdict for r in results],
        "ops": [tuple(r.ops) for r in results],
        "blamed": [tuple(sorted(found.suspects.get(key, ()))) for key in keys],
        "cause": [ids.get(Cause.of(r), "") for r in results],
        "pattern": [patterns.get(r.case, "") for r in results],
        "blame": [found.blames[key].side if key in found.blames else "" for key in keys],
        "notes": [tuple(map(text.printable, (*r.notes, *r.links))) for r in results],
        "flags": [_flags(found, key, r) for key, r in zip(keys, results, strict=True)],
    }


def _change_columns(found: Findings) -> _Columns:
    changes = [found.changes.get(key) for key in found.keys]
    groups: dict[Key, str] = {}
    for group in found.change_groups:
        groups |= dict.fromkeys(group.keys, group.id)
    return {
        "change": [change.kind if change else "" for change in changes],
        "since": [found.history.nights[change.since].name if change else "" for change in changes],
        "group": [groups.get(key, "") for key in found.keys],
    }


def _nights(found: Findings) -> tuple[dict[str, object], list[tuple[int, ...]]]:
    """The nights and states that occur, and for each result the first night and state of each span."""
    states: dict[Cause | Absence, int] = {}
    spans = [
        tuple(
            n
            for night, state in found.history.spans[key]
            for n in (night, states.setdefault(state, len(states)))
        )
        for key in found.keys
    ]
    described = [
        (state.outcome, text.printable(state.describe())) if isinstance(state, Cause) else (state, state)
        for state in states
    ]
    return {"names": [night.name for night in found.history.nights], "states": described}, spans


def _home(result: Result, run: Path, links: Links) -> str:
    """Where in the report's folder its command is to be given, or nothing if it reads no file there."""
    linked = [links.folder(run, run / folder) for folder in folders_of(result)]
    return links.home(run).as_posix() if any(linked) else ""


def _detail_columns(found: Findings, links: Links) -> _Columns:
    results = found.results
    blames = [found.blames.get(key) for key in found.keys]
    runs = [found.history.origins[key].run.folder for key in found.keys]
    folders = [
        r.artifacts and links.folder(run, run / r.artifacts) for r, run in zip(results, runs, strict=True)
    ]
    homes = [_home(r, run, links) for r, run in zip(results, runs, strict=True)]
    return {
        "message": [r.message and _shortened(r.message) for r in results],
        "reproduce": [r.reproduce for r in results],
        "home": homes,
        "folder": [folder.url if folder else "" for folder in folders],
        "files": [folder.files if folder else () for folder in folders],
        "expected": [r.expected for r in results],
        "remarks": [" ".join(map(text.printable, r.remarks)) for r in results],
        "reason": [blame.reason if blame else "" for blame in blames],
        "reference": [r.reference for r in results],
        "tolerance": [r.tolerance for r in results],
        "property": [r.property_check for r in results],
        "error": ["" if r.max_error is None else f"{r.max_error:.3g}" for r in results],
        "noise": [str(r.noise or "") for r in results],
        "where": [_where(r) for r in results],
        "picture": [tuple(r.difference.picture) if r.difference else () for r in results],
        "memory": ["" if r.peak_memory is None else text.size(r.peak_memory) for r in results],
        "module": [_module(r) for r in results],
        "timings": [_timings(r) for r in results],
    }


def _encoded(columns: _Columns) -> dict[str, object]:
    """Stores each distinct value of a column once: most results share their config, ops and outcome."""
    encoded: dict[str, object] = {}
    for name, column in columns.items():
        codes = {value: code for code, value in enumerate(dict.fromkeys(column))}
        encoded[name] = {"values": list(codes), "codes": [codes[value] for value in column]}
    return encoded


def _where(result: Result) -> str:
    found = result.difference
    return f"{text.printable(found.where)}, in output {found.output} of shape {found.shape}" if found else ""


def _module(result: Result) -> str:
    size = "" if result.module_size is None else text.size(result.module_size)
    dispatches = "" if result.dispatches is None else text.count(result.dispatches, "dispatch", "dispatches")
    return ", ".join(filter(None, (size, dispatches)))


def _timings(result: Result) -> str:
    shown = {name: text.duration(seconds) for name, seconds in result.timings.items()}
    if result.cached:
        shown["compile"] = "cached"
    return ", ".join([f"{name} {time}" for name, time in shown.items()])


def _flags(found: Findings, key: Key, result: Result) -> tuple[str, ...]:
    flags = {
        "weak": result.weak and result.outcome == Outcome.PASS,
        "rounding": result.by_rounding,
        "property-checked": result.property_check,
        "specialised": result.specialised,
        "tolerance override": result.tolerance,
        "flaky": key in found.changes and found.changes[key].kind == Kind.FLAKY,
        "older result": key in found.older,
        found.news.get(key, ""): key in found.news,
    }
    return tuple(name for name, present in flags.items() if present)


def _shortened(message: str) -> str:
    left_out = len(message) - _MESSAGE_LIMIT
    rest = f"\n[{left_out:,} more characters in results.jsonl]" if left_out > 0 else ""
    return text.printable(message[:_MESSAGE_LIMIT]) + rest


def _script_json(data: object) -> str:
    """With no "<" in it, nothing in the data can end its script element."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
