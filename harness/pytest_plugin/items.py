"""A suite file as a collector, and one item for each of its cases on each config."""

from __future__ import annotations

import shlex
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.cases import discover
from harness.cli import options
from harness.core.errors import UsageError
from harness.core.results import Outcome, Result, Stage, encode_result
from harness.pytest_plugin import harness_arguments
from harness.pytest_plugin.chunking import chunks_of
from harness.runner import Pool, Task
from harness.runner.smoke import smoke_tasks
from harness.xfail import Verdict

_DESCRIBED = ("configs", "xfail_dirs", "ancestors", "toolchain")  # what only a collecting process knows


class Driver:
    """Runs this process's items. The first item of a chunk starts all of it, and the rest collect."""

    def __init__(self, session: pytest.Session) -> None:
        self._session, self.args = session, harness_arguments(session.config)
        self.plan = options.empty_plan(self.args)
        self._pool: Pool | None = None
        self._chunks: dict[str, list[CaseItem]] = {}
        self._finished: dict[tuple[str, str], Result] = {}
        self._running: Iterator[Result] = iter(())
        self._described = False

    @staticmethod
    def of(session: pytest.Session) -> Driver:
        plugins = session.config.pluginmanager
        driver = plugins.get_plugin("harness-driver")
        if driver is None:
            plugins.register(driver := Driver(session), "harness-driver")
        return driver

    def result_of(self, item: CaseItem) -> Result:
        key = item.task.key
        if not self._wait_for(key):
            if self._pool is None:
                self._pool = Pool(options.settings(self.args, out=self.args.out))
                self._chunks = self._cut_chunks()
            chunk = self._chunks.pop(item.nodeid, [item])
            self._running = self._pool.run_all(member.task for member in chunk)
            self._wait_for(key)
        return self._finished.pop(key)

    def _wait_for(self, key: tuple[str, str]) -> bool:
        while key not in self._finished and (result := next(self._running, None)):
            self._finished[result.case, result.config] = result
        return key in self._finished

    def _cut_chunks(self) -> dict[str, list[CaseItem]]:
        """Splits the items into chunks, keyed by their first item."""
        xdist = getattr(self._session.config, "workerinput", {"harness_chunks": True, "workercount": 1})
        if not xdist.get("harness_chunks"):
            return {}
        items = {item.nodeid: item for item in self._session.items if isinstance(item, CaseItem)}
        node_ids = [item.nodeid for item in self._session.items]
        chunks = chunks_of(node_ids, options.settings(self.args).batch, xdist["workercount"])
        return {chunk[0]: [items[each] for each in chunk if each in items] for chunk in chunks}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        """Attaches the result to the report, which xdist carries to the process that writes it."""
        report = yield
        if isinstance(item, CaseItem) and item.problem:
            report.harness_problem = item.problem
        if isinstance(item, CaseItem) and item.result and call.when == "call":
            report.harness_result = encode_result(item.result)
            report.duration = sum(item.result.timings.get(stage, 0.0) for stage in Stage)
            if not self._described:
                self._described = True
                info = self.plan.run_info(())
                described = {name: getattr(info, name) for name in _DESCRIBED}
                report.harness_run = described, self.plan.notes(info)
        return report

    def pytest_sessionfinish(self) -> None:
        if self._pool:
            self._pool.close()


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[CaseItem]:
        try:
            driver = Driver.of(self.session)
            [selection] = discover([str(self.path)], options.case_options(driver.args))
            tasks = driver.plan.add(selection)
            if driver.args.smoke:
                with Pool(options.settings(driver.args)) as pool:
                    tasks = smoke_tasks(tasks, pool)
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        # Known failures come last on each config, which leaves whole batches of the others.
        configs = list(dict.fromkeys(task.config.name for task in tasks))
        for task in sorted(tasks, key=lambda task: (configs.index(task.config.name), task.alone)):
            name = f"{task.case.id.removeprefix(f'{selection.suite}/')}[{task.config.name}]"
            # Given in full, or pytest 9.2 does not know the item again under --lf.
            yield CaseItem.from_parent(self, name=name, nodeid=f"{self._location()}::{name}", task=task)

    def _location(self) -> str:
        """Outside its root folder, pytest's own id leaves out the path that tells suites apart."""
        return self.nodeid if self.path.is_relative_to(self.config.rootpath) else self.path.as_posix()


class CaseItem(pytest.Item):
    def __init__(self, *, task: Task, **details: Any) -> None:
        super().__init__(**details)
        self.task = task
        self.result: Result | None = None
        self.problem = ""  # why the run cannot go on

    def runtest(self) -> None:
        driver = Driver.of(self.session)
        try:
            result = driver.result_of(self)
        except (
            UsageError
        ) as error:  # the config or the machine is at fault, so other items would say the same
            self.session.shouldfail = self.problem = str(error)
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        verdict = driver.plan.judge(result)
        self.result, explanation = result, driver.plan.expectations[result.suite].explain(result)
        if verdict.unexpected:
            parts = [explanation, result.message, f"To reproduce, in {driver.args.out}:\n{result.reproduce}"]
            if verdict == Verdict.UNEXPECTED_PASS:
                parts = [
                    explanation,
                    f"To accept it: harness xfail update {shlex.quote(str(driver.args.out))}",
                ]
            pytest.fail("\n\n".join(part for part in parts if part), pytrace=False)
        if result.outcome == Outcome.SKIPPED:
            pytest.skip(result.message)
        if result.outcome.failed:
            pytest.xfail(explanation)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
