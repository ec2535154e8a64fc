"""All that a report says about some nights, worked out once for every format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.core import text
from harness.core.errors import UsageError
from harness.core.night import Key, Night
from harness.core.results import Cause, Outcome, group_by_cause
from harness.report import conclusion
from harness.report.blame import blame_failures, disagreements
from harness.report.blockers import find_blockers
from harness.report.change_groups import ChangeGroup, group_changes
from harness.report.changes import Kind, find_changes
from harness.report.coverage import op_matrices, variant_matrix
from harness.report.facets import Grids
from harness.report.history import Absence, History, version_changes
from harness.report.models import model_suites
from harness.report.reduced import Reduced, read_reduced
from harness.report.suspects import find_suspects
from harness.report.totals import stable_id
from harness.report.trends import Trends

NEW, NEWLY_SKIPPED = "new case", "newly skipped"


class Findings:
    """The analysis of some nights, oldest first.

    Its results are the last night's, with older ones in its gaps.
    """

    def __init__(self, nights: Iterable[Night], out: Path) -> None:
        self.out = out
        self.trends = Trends()
        self.model_suites: set[str] = set()
        self.history = History(map(self._note, nights))
        self.latest = self.history.latest
        self.several_nights = len(self.history.nights) > 1
        self.keys = sorted(self.history.results)
        self.results = [self.history.results[key] for key in self.keys]
        self.configs = sorted({result.config for result in self.results})
        self.suites = sorted({result.suite or "paths" for result in self.results})
        self._conclude()
        self._group_failures()
        self._join_ops_and_models()
        self._find_changes()

    def _note(self, night: Night) -> Night:
        """Records a night's measurements and model suites, and passes the night on."""
        self.trends.add(night)
        self.model_suites |= model_suites(night.runs)
        return night

    def _conclude(self) -> None:
        runs = self.latest.runs
        self.older = self.history.results.keys() - self.latest.results.keys()
        # The report in a shard's own folder is of that shard, and the others are not missing from it.
        own = not self.several_nights and [run.folder.resolve() for run in runs] == [self.out.resolve()]
        self.gaps = list(self.latest.gaps(other_shards=not own))
        self.complete = not self.gaps
        self.notes = list(self.latest.gaps())
        if self.older:
            self.notes.append(
                f"{text.count(len(self.older), 'result')} shown here came from before the latest run."
            )
        self.compared = conclusion.compared(self.results)
        self.compared_sentence = conclusion.compared_sentence(self.results)
        self.as_expected = conclusion.as_expected(self.results, complete=self.complete)
        self.unexpected = [result for result in self.results if result.verdict in conclusion.UNEXPECTED]

    def _group_failures(self) -> None:
        self.causes = group_by_cause(self.results)
        self.blames = blame_failures(self.results, self.history.configs)
        self.disagreements = disagreements(self.results, self.configs)
        latest: dict[tuple[Cause, str], Reduced] = {}
        for run in self.history.runs:
            try:
                latest |= {(reduced.cause, reduced.config): reduced for reduced in read_reduced(run)}
            except UsageError as error:
                self.notes.append(f"The links to reduced cases are left out: {error}")
        self.reduced: dict[Cause, list[Reduced]] = defaultdict(list)
        for reduced in latest.values():
            self.reduced[reduced.cause].append(reduced)

    def _join_ops_and_models(self) -> None:
        # One bad op fails a whole model, which says nothing of its other ops.
        op_cases = [result for result in self.results if result.suite not in self.model_suites]
        self.models = [result for result in self.results if result.suite in self.model_suites]
        self.op_matrices = op_matrices(op_cases)
        self.variants = variant_matrix(self.results)
        self.blockers = find_blockers(self.models, op_cases)
        self.suspects = find_suspects(op_cases)  # and for a model, the ops that block it
        blocked: dict[str, set[str]] = defaultdict(set)
        for blocker in self.blockers:
            if isinstance(op := blocker.what, str):
                blocked[op].update(blocker.models)
                for key in ((model, blocker.config) for model in blocker.models):
                    self.suspects[key] = self.suspects.get(key, frozenset()) | {op}
        self.models_blocked = {op: len(models) for op, models in blocked.items()}
        self.grids = Grids(self.results, self.suspects)

    def _find_changes(self) -> None:
        nights = self.history.nights
        self.pass_rates = self.history.pass_rates() if self.several_nights else {}
        self.new_versions = version_changes(nights[-2].versions, nights[-1].versions) if nights[1:] else []
        self.changes = find_changes(self.history)
        self.change_groups = group_changes(self.changes, self.history)
        flaky = [group for group in self.change_groups if group.kind == Kind.FLAKY]
        steady = [group for group in self.change_groups if group.kind != Kind.FLAKY]
        last_night = [group for group in steady if group.night is nights[-1]]
        earlier = [group for group in steady if group.night is not nights[-1]]
        failing = (Kind.BROKE, Kind.CHANGED)
        self.change_sections: dict[str, list[ChangeGroup]] = {
            "Last night": last_night,
            "Failing since an earlier night": [group for group in earlier if group.kind in failing],
            "Flaky": flaky,
            "Fixed or removed earlier": [group for group in earlier if group.kind not in failing],
        }
        self.change_counts = {
            kind: sum(len(group.keys) for group in last_night + flaky if group.kind == kind) for kind in Kind
        }
        self._find_arrivals()

    def _find_arrivals(self) -> None:
        """Finds the results that are new in the last night, or newly skipped."""
        self.news: dict[Key, str] = {}
        last = len(self.history.nights) - 1
        for key, result in self.latest.results.items() if last else ():
            spans = self.history.spans[key]
            if spans[-1].night != last:
                continue
            if len(spans) == 1 or spans[-2].state == Absence.REMOVED:
                self.news[key] = NEW
            elif result.outcome == Outcome.SKIPPED:
                before = next(span.state for span in spans[-2::-1] if isinstance(span.state, Cause))
                if before.outcome != Outcome.SKIPPED:
                    self.news[key] = NEWLY_SKIPPED
        new = [self.latest.results[key] for key, flag in self.news.items() if flag == NEW]
        self.arrivals: dict[str, str] = {}
        if new:
            failures = text.count(sum(result.outcome.failed for result in new), "failure")
            self.arrivals[NEW] = f"{text.count(len(new), 'new result')}, with {failures}."
        if skipped := len(self.news) - len(new):
            self.arrivals[NEWLY_SKIPPED] = f"Skipped, and not before: {text.count(skipped, 'result')}."

    def changes_sentence(self) -> str:
        counts = ", ".join(f"{number:,} {kind}" for kind, number in self.change_counts.items())
        return f"{self.history.nights[-1].name}: {counts}."

    def pattern_id(self, marks: Sequence[str]) -> str:
        """Names one way in which configs disagree."""
        return stable_id(
            *(f"{config} {mark}" for config, mark in zip(self.configs, marks, strict=True) if mark)
        )
