"""All that a report says about some runs, worked out once for every format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from harness.core import text
from harness.core.results import Cause, Run, group_by_cause
from harness.report.blame import blame_failures, disagreements
from harness.report.blockers import find_blockers
from harness.report.coverage import op_matrices, variant_matrix
from harness.report.history import flaky_cases, pass_rates
from harness.report.merge import merge, split_into_rounds
from harness.report.models import model_results, model_suites
from harness.report.reduced import Reduced, read_reduced
from harness.xfail import Verdict


class Findings:
    """`runs` come oldest first. Where they repeat a case and config, the latest result counts."""

    def __init__(self, runs: Sequence[Run], out: Path) -> None:
        self.out = out
        self.rounds = split_into_rounds(runs)
        self.merged = merge(runs) if len(self.rounds) > 1 else self.rounds[0]
        self.latest = self.rounds[-1]
        self.results = [self.merged.results[key] for key in sorted(self.merged.results)]
        self.configs = sorted({result.config for result in self.results})
        self.suites = sorted({result.suite or "paths" for result in self.results})
        self.causes = group_by_cause(self.results)
        self.blames = blame_failures(self.results, self.merged.configs)
        self.disagreements = disagreements(self.results, self.configs)
        self.model_suites = model_suites(runs)
        # One bad op fails a whole model, which says nothing of its other ops.
        op_cases = [result for result in self.results if result.suite not in self.model_suites]
        self.op_matrices = op_matrices(op_cases)
        self.variants = variant_matrix(self.results)
        self.models = model_results(self.results, runs)
        self.blockers = find_blockers(self.models, op_cases)
        self.pass_rates = pass_rates(self.rounds) if len(self.rounds) > 1 else {}
        self.flaky = flaky_cases(self.rounds) if len(self.rounds) > 2 else {}
        unexpected = {verdict for verdict in Verdict if verdict.unexpected}
        self.unexpected = [result for result in self.results if result.verdict in unexpected]
        self.notes = list(self.latest.gaps())
        if older := len(self.results) - len(self.latest.results):
            self.notes.append(f"{text.count(older, 'result')} shown here came from before the latest run.")
        self.reduced = self._read_reduced()

    def link(self, path: Path) -> str:
        """A URL from the report's folder, which holds when both are moved together."""
        try:
            relative = os.path.relpath(path, self.out)
        except ValueError:  # on another Windows drive
            return path.resolve().as_uri()
        return "./" + quote(os.fsencode(relative.replace(os.sep, "/")))

    def _read_reduced(self) -> dict[Cause, list[Reduced]]:
        latest: dict[tuple[Cause, str], Reduced] = {}
        for run in self.merged.runs:
            try:
                latest |= {(reduced.cause, reduced.config): reduced for reduced in read_reduced(run)}
            except ValueError as error:
                self.notes.append(str(error))
        by_cause: dict[Cause, list[Reduced]] = {}
        for reduced in latest.values():
            if reduced.cause in self.causes:
                by_cause.setdefault(reduced.cause, []).append(reduced)
        return by_cause
