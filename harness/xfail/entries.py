"""A list in memory: groups of cases that fail for one cause."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from harness.core.files import encodable
from harness.core.results import Outcome, Result, Stage
from harness.xfail.comments import Comment

# Cases given as paths belong to no suite. The underscore keeps a suite called "paths" apart from them.
PATHS_FOLDER = "_paths"

# These change with every checkout and machine, and a note on each run about them would hide the real ones.
_UNRECORDED_PACKAGES = ("harness", "python")


@dataclass(eq=False)
class Group:
    outcomes: tuple[Outcome, ...]
    stages: tuple[Stage, ...] = ()  # empty: any
    signature: str = ""
    architecture: str = ""  # empty: all
    remarks: dict[str, str | list[str]] = field(default_factory=dict)  # "note" and "link"
    comments: dict[str, Comment] = field(default_factory=dict)  # by the key they stand at
    cases: dict[str, Comment] = field(default_factory=dict)

    @property
    def flaky(self) -> bool:
        return len(self.outcomes) > 1 or len(self.stages) > 1

    @property
    def annotated(self) -> bool:
        return bool(self.remarks or self.comments)

    def allows(self, result: Result) -> bool:
        """Whether the outcome and stage are as listed."""
        if result.outcome.failed:
            return result.outcome in self.outcomes and (not self.stages or result.stage in self.stages)
        if result.outcome in self.outcomes:
            return True
        if result.outcome == Outcome.COMPILED:
            # With no device the case never gets as far as a listed failure to run, so it shows no fix.
            needs_device = Stage.RUN in self.stages or Stage.COMPARE in self.stages
            return needs_device or Outcome.PASS in self.outcomes or Outcome.MISMATCH in self.outcomes
        return False

    def signature_differs(self, result: Result) -> bool:
        """One signature cannot describe several ways of failing, so those groups have theirs unchecked."""
        one_way = sum(outcome.failed for outcome in self.outcomes) == 1 and len(self.stages) <= 1
        return one_way and result.outcome.failed and encodable(result.signature) != self.signature

    def describe(self) -> str:
        text = " or ".join(self.outcomes)
        if self.stages:
            text += f" at {' or '.join(self.stages)}"
        if self.architecture:
            text += f" on {self.architecture}"
        return f"{text}: {self.signature}" if self.signature else text


@dataclass
class XfailList:
    toolchain: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    comments: dict[tuple[str, str], Comment] = field(default_factory=dict)  # outside groups: by table and key

    def entries(self, architecture: str) -> dict[str, Group]:
        """Each case's group on an architecture, where an entry for that one wins over an entry for all."""
        general = {name: group for group in self.groups if not group.architecture for name in group.cases}
        own = [group for group in self.groups if group.architecture == architecture]
        return general | {name: group for group in own for name in group.cases}


def list_path(xfail_dir: Path, suite: str, config: str) -> Path:
    return xfail_dir / (_file_name(suite) if suite else PATHS_FOLDER) / f"{_file_name(config)}.toml"


def _file_name(name: str) -> str:
    """Escapes what would lead out of the folder, or is no file name on some system."""
    unsafe = set('/\\:*?"<>|%.' if not name.strip(".") else '/\\:*?"<>|%')
    escaped = (quote(c, safe="").replace(".", "%2E") if c in unsafe or c < " " else c for c in name)
    return encodable("".join(escaped))


def entry_name(suite: str, case_id: str) -> str:
    """A list leaves out the suite's name, with which every id in it starts."""
    return encodable(case_id.removeprefix(f"{suite}/") if suite else case_id)


def recorded_toolchain(toolchain: dict[str, str]) -> dict[str, str]:
    return {package: version for package, version in toolchain.items() if package not in _UNRECORDED_PACKAGES}


def toolchain_changes(recorded: dict[str, str], current: dict[str, str]) -> list[str]:
    """A package that one side lacks is no change, nor is a build label such as the "+cpu" of torch."""
    return [
        f"{package} {version} (this run: {current[package]})"
        for package, version in sorted(recorded.items())
        if package in current and version.removesuffix("+cpu") != current[package].removesuffix("+cpu")
    ]
