"""Going on with a run: which of the results in its folder would only be repeated."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from harness.core.case import Case
from harness.core.case_files import files_in
from harness.core.config import Config
from harness.core.results import Outcome, Result, Run, RunInfo
from harness.core.toolchain import OWN_COMPILER, differences
from harness.runner.messages import Task
from harness.runner.settings import Settings

Digests = dict[tuple[str, str], str]  # by case id and config

_AT_A_LIMIT = (Outcome.TIMEOUT, Outcome.OUT_OF_MEMORY)


def case_digests(cases: Iterable[Case]) -> dict[str, str]:
    """By id. Each changes with the case, its options, and the size or time of a file that it reads."""
    return {
        name: hashlib.sha256(ascii((case, _stamps(files_in(case)))).encode()).hexdigest()[:16]
        for name, case in {case.id: case for case in cases}.items()
    }


def task_digests(
    tasks: Sequence[Task], settings: Settings, cases: Mapping[str, str] | None = None
) -> Digests:
    """A digest of each task. `cases` are those of the cases, if they are at hand.

    Each changes with the case, its options, its config, and the size or time of a file that they read.
    """
    reference = settings.reference and _config_text(settings.reference)
    shared = ascii((reference, settings.keep, settings.dump_ir, settings.time_inference))
    configs = {config: _config_text(config) for config in {task.config for task in tasks}}
    cases, digests = cases or case_digests(task.case for task in tasks), {}
    for task in tasks:
        listed = [task.name in names for names in vars(task.config.lists).values()]
        text = f"{shared}{configs[task.config]}{cases[task.case.id]}{listed}"
        digests[task.key] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return digests


def _config_text(config: Config) -> str:
    rule_files = files_in([Path(rule) for rule in config.rules if rule.endswith(".py")])
    return ascii((config, _stamps([*rule_files, *config.backend.programs()]), config.backend.build()))


def _stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files if file.exists()]


def identity(info: RunInfo) -> dict[str, str]:
    """What must be the same for two runs' results to be put together."""
    packages = {
        name: version for name, version in info.toolchain.items() if not name.startswith(OWN_COMPILER)
    }
    return packages | {"architecture": info.architecture, "harness source": info.source}


def still_valid(earlier: Run, info: RunInfo, digests: Digests, tell: Callable[[str], None]) -> list[Result]:
    """The results of the earlier run that a run described by `info` and `digests` can keep."""
    if changed := differences(identity(info), identity(earlier.info)):
        tell(f"Starting over, as the toolchain has changed: {changed}")
        return []
    retried = (Outcome.SKIPPED, *(_AT_A_LIMIT if earlier.info.limits != info.limits else ()))
    return [
        result
        for result in earlier.results
        if digests.get((result.case, result.config)) == result.digest and result.outcome not in retried
    ]
