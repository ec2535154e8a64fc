"""The pass/fail table of whole models."""

from __future__ import annotations

from collections.abc import Iterable

from harness.core import text
from harness.core.results import Result, Run
from harness.report.table import Column, Table

_OP_SUITES = {"onnx_node", "torch_e2e"}


def model_suites(runs: Iterable[Run]) -> set[str]:
    """The suites whose cases are whole models: `models`, and a user's suite or paths in a sweep."""
    sweeps = (run for run in runs if "sweep" in run.info.command[:2])
    return ({"models"} | {result.suite for run in sweeps for result in run.results}) - _OP_SUITES


def model_results(results: Iterable[Result], runs: Iterable[Run]) -> list[Result]:
    suites = model_suites(runs)
    models = (result for result in results if result.suite in suites)
    return sorted(models, key=lambda result: (result.case, result.config))


def inference_times(result: Result) -> tuple[float | None, float | None]:
    """Seconds for one inference: the compiled module's, and the reference's."""
    return result.timings.get("inference"), result.timings.get("reference_inference")


def models_table(models: Iterable[Result]) -> Table:
    columns = [
        *map(Column, ("model", "config", "outcome", "stage")),
        Column("largest error", "{:.2g}".format),
        Column("compile", text.duration, "s"),
        Column("peak memory", text.size, "bytes"),
        Column("inference", text.duration, "s"),
        Column("reference", text.duration, "s"),
        Column("ratio", "{:.2f}x".format),
    ]
    return Table("Models", columns, [_row(result) for result in models])


def _row(result: Result) -> list[object]:
    ours, reference = inference_times(result)
    return [
        result.case.removeprefix("models/"),
        result.config,
        result.outcome,
        result.stage,
        result.max_error,
        None if result.cached else result.timings.get("compile"),
        result.peak_memory,
        ours,
        reference,
        ours / reference if ours and reference else None,
    ]
