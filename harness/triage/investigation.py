"""One case on one config, from reproducing its failure to the files that report it."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.cases import CaseOptions, discover
from harness.core import text
from harness.core.case import Case, Subject
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.text import shell_line
from harness.runner import Evaluation
from harness.triage import start
from harness.triage.checks import Budget, Checks, Evaluate, OutOfBudget, bug_of
from harness.triage.evidence import Blame, assign_blame
from harness.triage.finding import Finding, Status
from harness.triage.output import CASE_FOLDER, Output
from harness.triage.reduction import reduce
from harness.triage.search import Failing, Search
from harness.triage.smallest_ir import IrSearch, ir_checks_after

_CONFIRMATIONS = 2


@dataclass(frozen=True)
class Options:
    budget: Budget = field(default_factory=Budget)
    tries: int = 1  # checks in which a candidate may show a failure that comes only sometimes
    peers: Sequence[Config] = ()  # the configs on which the reduced case is run for blame
    artifacts: Path | None = None  # where `evaluate` keeps each check's MLIR and inputs
    rerun_options: Sequence[str] = ()  # what `harness run` needs to know the config
    progress: Callable[[str], None] = lambda line: None


def triage(case: Case, config: Config, out: Path, evaluate: Evaluate, options: Options) -> Finding:
    """`evaluate` compiles and runs a case once, as `Pool.evaluate` does. Raises UsageError."""
    return _Investigation(case, config, Output(out, options.artifacts), evaluate, options).run()


class _Investigation:
    def __init__(
        self, case: Case, config: Config, output: Output, evaluate: Evaluate, options: Options
    ) -> None:
        self._case, self._config, self._output = case, config, output
        self._evaluate, self._options = evaluate, options
        self._checks = Checks(self._check, config, options.budget, options.progress)
        self._search: Search | None = None
        self._runs: list[Evaluation] = []  # of the model as given

    def run(self) -> Finding:
        self._output.check_usable(self._case)
        self._options.progress(f"{self._case.id} on {self._config.name}")
        first = self._run_as_given()
        self._finding = finding = Finding(self._case.id, self._config.name, Status.PASSES, first.result)
        finding.toolchain |= self._config.versions()
        with suppress(OutOfBudget):
            while self._checks.bug is None and len(self._runs) < max(start.RUNS, self._options.tries):
                self._run_as_given()
        failure = self._runs[-1]
        self._output.clear()
        if self._checks.bug is not None:
            finding.result = failure.result
            self._investigate(start.load(self._case, self._config), failure)
        finding.checks, finding.seconds = self._checks.count + finding.ir_checks, self._checks.seconds
        finding.others = self._checks.others
        self._output.write_reports(finding)
        return finding

    def _check(self, case: Case, config: Config) -> Evaluation:
        evaluation = self._evaluate(case, config)
        if case is not self._case and not self._checks.same(evaluation.result):
            self._output.discard_artifacts(evaluation.result)  # each may hold all the weights
        return evaluation

    def _run_as_given(self) -> Evaluation:
        self._runs.append(start.run_as_given(self._checks, self._case))
        return self._runs[-1]

    def _investigate(self, subject: Subject, failure: Evaluation) -> None:
        finding = self._finding
        try:
            finding.status = self._reduce(subject, failure)
        except OutOfBudget:
            finding.status = Status.OUT_OF_BUDGET
        except KeyboardInterrupt:
            finding.status = Status.INTERRUPTED
        except UsageError:
            raise
        except Exception as error:  # the checks so far are too costly to lose
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            finding.status = Status.ABORTED
            finding.notes.append(f"{type(error).__name__} in {place}: {text.one_line(str(error), 300)}")
        if search := self._search:
            finding.specimen, failure = search.failing
            alone = len(search.graph) <= 1 and not search.best.inner_nodes()
            finding.minimal, finding.needs = search.minimal or alone, list(search.needs)
            finding.notes += [
                f"In the whole module, this fault shows as '{effect.signature}'."
                for effect in search.effects[:1]
            ]
        finding.result = failure.result
        self._output.write_case(finding.specimen, subject)
        saved = self._saved_case(subject)
        peers: dict[Config, Evaluation] = {}
        try:
            if saved and finding.status == Status.REDUCED:
                self._confirm(saved)
            if saved and finding.status not in (Status.INTERRUPTED, Status.INTERMITTENT):
                self._ask_peers(saved, peers)
                finding.blame = self._blame(failure, peers, subject)
            if finding.status == Status.REDUCED and not subject.is_ir:
                self._reduce_ir(failure, subject)
        except KeyboardInterrupt:
            finding.status = Status.INTERRUPTED
        results = {config: seen.result for config, seen in peers.items()}
        finding.repro = self._output.write_repro(self._config, (finding.ir or failure).result, results)

    def _reduce_ir(self, failure: Evaluation, subject: Subject) -> None:
        finding, budget = self._finding, self._options.budget
        left = Budget(
            ir_checks_after(self._checks.count, budget.checks), budget.seconds - self._checks.seconds
        )
        search = IrSearch(self._evaluate, self._config, left, self._options.progress)
        try:
            if case := self._output.imported_case(self._config, failure.result):
                search.run(case, failure, subject)
        except Exception as error:  # the model's own reduction stands
            finding.notes.append(f"Its IR could not be reduced: {text.one_line(str(error), 300)}")
        finding.ir, finding.ir_checks = search.found(), search.checks.count
        if finding.ir:
            self._output.write_ir_case(finding.ir.specimen)

    def _reduce(self, subject: Subject, failure: Evaluation) -> Status:
        if self._is_intermittent():
            return Status.INTERMITTENT
        self._search = self._start_search(subject, failure)
        if self._search is None:
            while len(self._runs) < start.RUNS:
                self._run_as_given()
            return Status.INTERMITTENT if self._is_intermittent() else Status.UNREDUCED
        if witness := start.wrong_stored_outputs(self._search.best, self._search.failing.evaluation, subject):
            self._finding.notes.append(
                f"The stored outputs disagree with {witness}, which gives the compiled model's numbers, "
                "so there are no trusted values to cut the model by."
            )
            return Status.UNREDUCED
        reduce(self._search)
        return Status.REDUCED

    def _start_search(self, subject: Subject, failure: Evaluation) -> Search | None:
        """Its first check shows both that the failure repeats, and that rebuilding the model keeps it."""
        note = f"A model in the format '{subject.model.format}' cannot be cut."
        for specimen in start.specimens_of(subject, failure):
            self._finding.original_nodes = len(specimen.graph)
            search = Search(self._checks, Failing(specimen, failure), subject.tolerance, self._options.tries)
            search.follows_causes = subject.is_ir
            if search.attempt(specimen, "the model rebuilt"):
                return search
            note = "Rebuilt from its graph, with one data set, the model does not fail in the same way."
        self._finding.notes.append(note)
        return None

    def _is_intermittent(self) -> bool:
        """Notes it, and says whether that stops the search."""
        failed = sum(self._checks.same(run.result) for run in self._runs)
        if failed == len(self._runs):
            return False
        advice = "" if self._options.tries > 1 else " Give --tries N to reduce it all the same."
        self._finding.notes[:] = [f"It fails only sometimes: in {failed} of {len(self._runs)} runs.{advice}"]
        return self._options.tries == 1

    def _saved_case(self, subject: Subject) -> Case | None:
        """As `harness run` finds it. A case folder holds no tolerance, so an override becomes options."""
        override = subject.tolerance if subject.tolerance and subject.tolerance.reason else None
        bounds = {name: getattr(override, name, None) for name in ("rtol", "atol")}
        folder = self._output.folder / CASE_FOLDER
        if not folder.exists():
            return None
        flags = [f"--{name}={value}" for name, value in bounds.items() if value is not None]
        command = [
            "harness",
            "run",
            CASE_FOLDER,
            "-c",
            self._config.name,
            *self._options.rerun_options,
            *flags,
        ]
        self._finding.rerun = shell_line(command)
        saved = discover([str(folder)], CaseOptions(rtol=bounds["rtol"], atol=bounds["atol"]))[0].cases[0]
        search = self._search
        return replace(saved, outputs_computed=bool(search and search.has_computed_outputs(search.best)))

    def _confirm(self, saved: Case) -> None:
        finding, results = self._finding, []
        with suppress(OutOfBudget):
            for _ in range(_CONFIRMATIONS):
                results.append(self._checks.run(saved, "the case as written").result)
        differing = [result for result in results if not self._checks.same(result)]
        if not differing or self._options.tries > 1:
            return
        if finding.specimen and not finding.specimen.runnable:
            finding.notes.append(
                f"No reference runs the reduced case, so `harness run` gives {bug_of(differing[0])}. "
                "The stock commands show the failure."
            )
            return
        finding.status, finding.minimal = Status.INTERMITTENT, False
        finding.notes.append(
            f"It fails only sometimes: the reduced case failed in {len(results) - len(differing) + 1} of "
            f"{len(results) + 1} runs. Give --tries N to check each candidate up to N times."
        )

    def _ask_peers(self, saved: Case, peers: dict[Config, Evaluation]) -> None:
        for peer in self._options.peers:
            if peer.name != self._config.name and not peer.missing():
                try:
                    peers[peer] = self._evaluate(replace(saved, id="reduced"), peer)
                except UsageError as error:
                    self._finding.notes.append(f"Not run on {peer.name}: {error}")
                    continue
                self._options.progress(f"on {peer.name}: {peers[peer].result.outcome}")

    def _blame(self, failure: Evaluation, peers: dict[Config, Evaluation], subject: Subject) -> Blame:
        search = self._search
        opinions = search.best.opinions() if search and failure.outputs else {}
        rounding = search.rounding if search else ""
        return assign_blame(self._config, failure, peers, opinions, subject.tolerance, rounding)
