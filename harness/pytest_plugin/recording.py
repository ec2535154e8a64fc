"""Writes the run's folder from test reports, in pytest's controlling process only."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

from harness.core.errors import UsageError
from harness.pytest_plugin.chunking import suite_and_config

if TYPE_CHECKING:
    from harness.core.results import Result, RunWriter


class Recorder:
    """Writes the run's folder. In a session with no suite it does nothing, and imports nothing."""

    def __init__(self, config: pytest.Config, args: argparse.Namespace) -> None:
        self._config, self._args, self._out = config, args, args.out
        self._held = ExitStack()
        self._problem = ""  # why the session is no proof, whatever its tests say
        self._writer: RunWriter | None = None
        self._results: list[Result] = []
        self._notes: dict[str, None] = {}
        self._total = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not (self._config.option.collectonly or session.testsfailed):
            self._begin([item.nodeid for item in getattr(session, "items", ())])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin(ids)

    def _begin(self, node_ids: Sequence[str]) -> None:
        if self._writer or not (total := sum(suite_and_config(each) is not None for each in node_ids)):
            return
        from harness.cli import run_folder
        from harness.core.results import current_run_info

        self._total = total
        try:
            info = current_run_info(["pytest", *map(str, self._config.invocation_params.args)], {})
            self._held.enter_context(run_folder.locked(self._out))
            self._writer = run_folder.start_writing(self._out, info)
        except UsageError as error:
            pytest.exit(str(error), returncode=2)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._problem = self._problem or getattr(report, "harness_problem", "")
        if self._writer is None or not hasattr(report, "harness_result"):
            return
        from harness.core.results import decode_result

        if hasattr(report, "harness_run"):
            described, notes = report.harness_run
            vars(self._writer.info).update(described)
            self._notes |= dict.fromkeys(notes)
        result = decode_result(report.harness_result)
        try:
            self._writer.write(result)
        except UsageError as error:
            pytest.exit(str(error), returncode=2)
        self._results.append(result)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._args.variant and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            self._problem = (
                f"nothing to run: no case chosen has the variant {' or '.join(self._args.variant)}"
            )
        try:
            with self._held:
                if self._writer is not None:
                    self._finish(self._writer)
        except UsageError as error:
            self._problem = self._problem or str(error)
        if self._problem:
            session.exitstatus = 2

    def _finish(self, writer: RunWriter) -> None:
        from harness.cli.run_folder import idle_options, unused_options, why_nothing_ran
        from harness.core.results import Run
        from harness.report import write_report

        self._notes |= dict.fromkeys(idle_options(self._args, self._results))
        with writer:
            if len(self._results) == self._total:
                writer.finish()
                self._problem = why_nothing_ran(self._results) or unused_options(self._args, self._results)
            else:
                writer.write_info()
        if self._results:
            write_report([Run(self._out, writer.info, self._results)], self._out)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        self._print_summary(terminalreporter)
        if self._problem:
            terminalreporter.write_line(f"harness: error: {self._problem}", red=True)

    def _print_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._writer is None or not self._results:
            return
        from harness.core.results import Run
        from harness.report.terminal import print_summary

        terminalreporter.write_sep("=", "harness")
        terminalreporter.flush()
        print_summary(Run(self._out, self._writer.info, self._results), list(self._notes))
        terminalreporter.write_line(f"Report: {self._out / 'index.html'}")
