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
from harness.core.options import VARIANTS
from harness.core.results import Outcome, Result, RunInfo, Stage, current_run_info
from harness.runner import Pool
from harness.runner.messages import Task
from harness.runner.smoke import smoke_tasks
from harness.xfail import Expectations, Verdict
from harness.xfail.entries import Group, entry_name, list_path

_SHOWN = 5
_BEFORE_THE_COMPILER = (Stage.LOAD, Stage.REFERENCE)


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
    remarks: list[str] = field(default_factory=list)  # on what was typed and has no effect
    enough: Callable[[Result], bool] = lambda result: False  # whether the run may end after this result
    drawn: set[str] = field(default_factory=set)  # the ids of cases that were drawn at random
    smoke: bool = False
    part: tuple[int, int] | None = None  # the shard to keep

    def add(self, selection: Selection, keep: Callable[[str], bool] = lambda text: True) -> list[Task]:
        """`keep` sees "<case id>[<config>]"."""
        suite, folder = selection.suite, self.xfail_dir or selection.xfail_dir
        lists = self.expectations[suite] = Expectations(folder)
        if folder is not None:
            self.xfail_dirs[suite] = str(folder.absolute())
        configs = select_configs(self.chosen or selection.default_configs, self.configs)
        configs = [config for config in configs if config.name != self.reference]
        self.remarks += selection.remarks
        for config in configs:
            lists.inherit(config.name, config.ancestors)
            self.remarks += _stale_entries(lists, selection, config.name)
            lists.supplement(suite, config.name, _listed_failures(config, selection))
        if self.xfail_dir and not any(lists.path_for(suite, config.name) for config in configs):
            self.remarks += [_no_list(self.xfail_dir, suite, config.name) for config in configs[:1]]
        tasks = [
            Task(
                case,
                config,
                alone=lists.expects_failure(suite, config.name, case.id),
                listed_error=lists.compile_error(suite, config.name, case.id),
            )
            for config in (config.with_rules([*selection.rules, *self.rules]) for config in configs)
            for case in selection.cases
            if keep(f"{case.id}[{config.name}]")
        ]
        self.tasks += tasks
        self.drawn |= {case.id for case in selection.cases if case.drawn}
        return tasks

    def narrow(self, pool: Pool) -> None:
        """Keeps the smoke test's cases, and of those the shard's, if they were asked for."""
        if self.smoke:
            self.tasks = smoke_tasks(self.tasks, pool)
        if self.part:
            self._keep_shard(*self.part)

    def _keep_shard(self, index: int, total: int) -> None:
        """Cases are dealt out by id, each with all of its configs, so that one machine fetches its model."""
        mine = set(sorted({task.case.id for task in self.tasks})[index - 1 :: total])
        self.tasks, self.shard = [task for task in self.tasks if task.case.id in mine], f"{index}/{total}"

    def judge(self, result: Result) -> Verdict:
        if result.case in self.drawn and result.outcome.failed and result.stage in _BEFORE_THE_COMPILER:
            result.message = f"dropped: {result.signature}\n{result.message}"
            result.outcome, result.signature, result.fault = Outcome.SKIPPED, "", None
        return self.expectations[result.suite].judge(result)

    def run_info(self, command: Sequence[str]) -> RunInfo:
        configs = self._configs_in_use()
        info = current_run_info(command, {name: config.describe() for name, config in configs.items()})
        info.xfail_dirs, info.shard = dict(self.xfail_dirs), self.shard
        info.ancestors = {
            name: list(config.ancestors) for name, config in configs.items() if config.ancestors
        }
        for config in (*configs.values(), *([self.configs[self.reference]] if self.reference else [])):
            info.toolchain |= config.versions()
        return info

    def notes(self, info: RunInfo) -> list[str]:
        uncached = [
            f"The compile cache is off for {name}: {reason}. --resume may not notice a rebuild either."
            for name, config in self._configs_in_use().items()
            if (reason := config.backend.why_not_cached())
        ]
        of_lists = [note for lists in self.expectations.values() for note in lists.notes(info)]
        return list(dict.fromkeys([*self.remarks, *uncached, *of_lists]))

    def _configs_in_use(self) -> dict[str, Config]:
        return {task.config.name: task.config for task in self.tasks}


def _no_list(folder: Path, suite: str, config: str) -> str:
    """It is no error, since `harness xfail update` makes the folder from this run."""
    state = f"has no list {list_path(Path(), suite, config)}" if folder.is_dir() else "does not exist"
    return f"--xfail-dir {folder} {state}, so every case is expected to pass."


def _stale_entries(lists: Expectations, selection: Selection, config: str) -> list[str]:
    """Those that name no case, though the run has all the cases where theirs would be."""
    if not selection.whole or (path := lists.path_for(selection.suite, config)) is None:
        return []
    from harness.core.dtypes import BY_NAME  # which imports numpy

    names = {entry_name(selection.suite, case.id) for case in selection.cases}
    # A variant, or a dtype of PyTorch's samples, is a folder in the id, and a run has only some of them.
    variants = {*VARIANTS, *BY_NAME, "via-onnx", "via-lazy"}
    ran = {frozenset(variants.intersection(name.split("/")[:-1])) for name in names}
    stale = sorted(
        name
        for name in lists.names(selection.suite, config) - names
        if name.startswith(selection.whole) and variants.intersection(name.split("/")[:-1]) in ran
    )
    if not stale:
        return []
    shown = ", ".join(stale[:_SHOWN]) + (f" and {len(stale) - _SHOWN:,} more" if len(stale) > _SHOWN else "")
    return [f"{path} lists what matches no case: {shown}. Correct or remove such entries."]


def _listed_failures(config: Config, selection: Selection) -> dict[str, Group]:
    """An iree-test-suites config tells failures apart only by whether they come before the run."""
    failures = tuple(outcome for outcome in Outcome if outcome.failed)
    groups = (
        (config.lists.failing_to_run, Group(failures, (Stage.RUN, Stage.COMPARE))),
        (config.lists.failing_to_compile, Group(failures, (Stage.IMPORT, Stage.COMPILE))),
    )
    return {
        case.id: group
        for names, group in groups
        if names
        for case in selection.cases
        if case.listed_as() in names
    }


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
