"""From selected cases and configs to tasks, each with the XFAIL list that judges it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.backends.config import select_configs
from harness.cases import Selection
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.results import Outcome, Result, RunInfo, Stage, current_run_info
from harness.runner.messages import Task
from harness.xfail import Expectations, Verdict
from harness.xfail.entries import Group


@dataclass
class Plan:
    configs: dict[str, Config]  # all that are known
    chosen: Sequence[str] = ()  # empty: each suite's default
    rules: Sequence[str] = ()
    xfail_dir: Path | None = None
    reference: str = ""  # the config that gives the expected outputs, and so is not judged
    tasks: list[Task] = field(default_factory=list)
    xfail_dirs: dict[str, str] = field(default_factory=dict)  # by suite
    expectations: dict[str, Expectations] = field(default_factory=dict)  # by suite
    shard: str = ""

    def add(self, selection: Selection, keep: Callable[[str], bool] = lambda text: True) -> list[Task]:
        """`keep` sees "<case id>[<config>]"."""
        suite, folder = selection.suite, self.xfail_dir or selection.xfail_dir
        lists = self.expectations[suite] = Expectations(folder)
        if folder is not None:
            self.xfail_dirs[suite] = str(folder.absolute())
        configs = select_configs(self.chosen or selection.default_configs, self.configs)
        configs = [config for config in configs if config.name != self.reference]
        for config in configs:
            lists.supplement(suite, config.name, _listed_failures(config, selection))
        tasks = [
            Task(case, config, alone=lists.expects_failure(suite, config.name, case.id))
            for config in (config.with_rules([*selection.rules, *self.rules]) for config in configs)
            for case in selection.cases
            if keep(f"{case.id}[{config.name}]")
        ]
        self.tasks += tasks
        return tasks

    def keep_shard(self, index: int, total: int) -> None:
        """Cases are dealt out by id, each with all of its configs, so that one machine fetches its model."""
        mine = set(sorted({task.case.id for task in self.tasks})[index - 1 :: total])
        self.tasks, self.shard = [task for task in self.tasks if task.case.id in mine], f"{index}/{total}"

    def judge(self, result: Result) -> Verdict:
        return self.expectations[result.suite].judge(result)

    def run_info(self, command: Sequence[str]) -> RunInfo:
        configs = {task.config.name: task.config for task in self.tasks}
        info = current_run_info(command, {name: config.describe() for name, config in configs.items()})
        info.xfail_dirs, info.shard = dict(self.xfail_dirs), self.shard
        return info

    def notes(self, info: RunInfo) -> list[str]:
        return [note for lists in self.expectations.values() for note in lists.toolchain_notes(info)]


def _listed_failures(config: Config, selection: Selection) -> dict[str, Group]:
    """An iree-test-suites config tells failures apart only by whether they come before the run."""
    failures = tuple(outcome for outcome in Outcome if outcome.failed)
    groups = {
        **dict.fromkeys(config.lists.failing_to_run, Group(failures, (Stage.RUN, Stage.COMPARE))),
        **dict.fromkeys(config.lists.failing_to_compile, Group(failures, (Stage.IMPORT, Stage.COMPILE))),
    }
    return {case.id: group for case in selection.cases if (group := groups.get(case.id.rpartition("/")[2]))}


def keyword_filter(expression: str) -> Callable[[str], bool]:
    """pytest's `-k`: substrings in any letter case, joined by `and`, `or`, `not` and brackets."""
    tokens = re.findall(r"[()]|[^\s()]+", expression)
    if not tokens:
        return lambda text: True
    operators = ("and", "or", "not", "(", ")")
    shape = " ".join(token if token in operators else "w" for token in tokens)
    source = " ".join(token if token in operators else f"({token.lower()!r} in text)" for token in tokens)
    try:
        # Python would read these as a call or a tuple.
        if re.search(r"[w)] [w(]|\( \)", shape):
            raise SyntaxError
        code = compile(source, "-k", "eval")
    except SyntaxError:
        raise UsageError(f"-k {expression!r}: expected words joined by and, or, not and brackets") from None
    return lambda text: bool(eval(code, {"__builtins__": {}, "text": text.lower()}))
