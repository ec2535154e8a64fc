"""Writes the run's folder from test reports, in pytest's controlling process only."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from harness.core.errors import UsageError
from harness.pytest_plugin.chunking import suite_and_config

if TYPE_CHECKING:
    from harness.core.results import Result, RunWriter


class Recorder:
    """Does nothing, and imports nothing, in a session that has no suite."""

    def __init__(self, config: pytest.Config, out: Path) -> None:
        self._config, self._out = config, out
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
        from harness.core.results import RunWriter, current_run_info
        from harness.runner.artifacts import clear_earlier_run

        self._total = total
        try:
            info = current_run_info(["pytest", *map(str, self._config.invocation_params.args)], {})
            self._writer = RunWriter(self._out, info)
        except UsageError as error:
            pytest.exit(str(error), returncode=2)
        clear_earlier_run(self._out)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._writer is None or not hasattr(report, "harness_result"):
            return
        from harness.core.results import decode_result

        if hasattr(report, "harness_run"):
            self._writer.info.configs, self._writer.info.xfail_dirs, notes = report.harness_run
            self._notes |= dict.fromkeys(notes)
        self._results.append(decode_result(report.harness_result))
        self._writer.write(self._results[-1])

    def pytest_sessionfinish(self) -> None:
        if self._writer is None:
            return
        from harness.core.results import Run
        from harness.report import write_report

        with self._writer as writer:
            if len(self._results) == self._total:
                writer.finish()
            else:
                writer.write_info()
        if self._results:
            write_report([Run(self._out, writer.info, self._results)], self._out)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._writer is None or not self._results:
            return
        from harness.core.results import Run
        from harness.report.terminal import print_summary

        terminalreporter.write_sep("=", "harness")
        terminalreporter.flush()
        print_summary(Run(self._out, self._writer.info, self._results), list(self._notes))
        terminalreporter.write_line(f"Report: {self._out / 'index.html'}")
