"""The files of a report."""

from __future__ import annotations

from pathlib import Path

from harness.core.facets import COVERAGE_FILE
from harness.core.files import reporting_os_errors, write_atomically
from harness.core.night import key_of
from harness.core.results import Result
from harness.report import markdown
from harness.report.blockers import blockers_table
from harness.report.changes import changes_table
from harness.report.coverage import scores_table
from harness.report.findings import Findings
from harness.report.junit import junit_xml
from harness.report.models import models_table
from harness.report.page import render_page
from harness.report.pass_rates import nights_table
from harness.report.table import Column, Table
from harness.report.totals import causes_table, totals_table

PAGE_FILE = "index.html"


def write_files(found: Findings) -> Path:
    out = found.out
    blocked = {(b.what, b.config): len(b.models) for b in found.blockers if isinstance(b.what, str)}
    models = models_table(found.models)
    optional = {
        "ops.md": found.op_matrices and markdown.op_table(found),
        "ops.csv": found.op_matrices and scores_table(found.op_matrices, blocked).as_csv(),
        "models.md": found.models and f"# Models\n\n{models.as_markdown()}",
        "models.csv": found.models and models.as_csv(),
        "models.junit.xml": found.models
        and junit_xml([m for m in found.models if key_of(m) not in found.older], found.gaps),
        "blockers.csv": found.blockers and blockers_table(found.blockers).as_csv(),
        "history.csv": found.pass_rates and nights_table(found.history.nights, found.pass_rates).as_csv(),
        "changes.csv": found.several_nights and changes_table(found.changes, found.history).as_csv(),
    }
    files = {
        "report.md": markdown.summary(found),
        "results.csv": _results_table(found).as_csv(),
        "totals.csv": totals_table(found.results).as_csv(),
        "causes.csv": causes_table(found.causes).as_csv(),
        COVERAGE_FILE: found.grids.as_table().as_csv(),
        **{name: content for name, content in optional.items() if isinstance(content, str)},
    }
    files[PAGE_FILE] = render_page(found, downloads=list(files))
    for name, content in files.items():
        write_atomically(out / name, content)
    # An earlier report in this folder must not leave tables that look like this one's.
    for name in optional.keys() - files.keys():
        with reporting_os_errors(out / name, "remove"):
            (out / name).unlink(missing_ok=True)
    return out / PAGE_FILE


def _results_table(found: Findings) -> Table:
    plain = ("case", "config", "suite", "variant", "outcome", "stage", "verdict", "signature", "max_error")
    caveats = ("reference", "weak", "property_check", "tolerance", "peak_memory", "cached")
    compiled = ("module_size", "dispatches", "specialised")
    timings = sorted({name for result in found.results for name in result.timings})

    def row(result: Result) -> list[object]:
        blame = found.blames.get(key_of(result))
        return [
            *(getattr(result, name) for name in plain + caveats),
            *map(result.timings.get, timings),
            blame.side if blame else None,
            " ".join(result.ops),
            result.message.partition("\n")[0][:500],
            *(getattr(result, name) for name in compiled),
            " ".join(result.notes),
            " ".join(result.links),
            *((result.noise.error, result.noise.reference_error) if result.noise else (None, None)),
        ]

    titles = (*plain, *caveats, *(f"{name}_seconds" for name in timings), "blame", "ops", "message")
    titles += (*compiled, "notes", "links", "noise_error", "noise_reference_error")
    return Table("Results", [Column(title) for title in titles], [row(result) for result in found.results])
