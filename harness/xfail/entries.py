"""A list in memory: groups of cases that fail for one cause."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Context
from pathlib import Path
from urllib.parse import quote

from harness.core.failure import without_ops
from harness.core.files import encodable
from harness.core.results import Outcome, Result, Stage
from harness.core.toolchain import OWN_COMPILER
from harness.xfail.comments import Comment

# Cases given as paths belong to no suite. The underscore keeps a suite called "paths" apart from them.
PATHS_FOLDER = "_paths"

# These change with every checkout and machine, and a note on each run about them would hide the real ones.
_UNRECORDED_PACKAGES = ("harness", "python")

GROWTH = 10  # a listed mismatch that grows by this factor is another failure
# The kinds of mismatch, by their signatures. A list holds no more of a kind than that.
_GRAVITY = {
    "wrong values": 0,
    **dict.fromkeys(("NaN in other places", "wrong infinity"), 1),
    **dict.fromkeys(("wrong shape", "wrong dtype", "wrong sequence length"), 2),
    **dict.fromkeys(("wrong output count", "wrong kind of output"), 2),
}


@dataclass(eq=False)
class Group:
    outcomes: tuple[Outcome, ...]
    stages: tuple[Stage, ...] = ()  # empty: any
    signature: str = ""
    architecture: str = ""  # empty: all
    remarks: dict[str, str | list[str]] = field(default_factory=dict)  # "note" and "link"
    comments: dict[str, Comment] = field(default_factory=dict)  # by the key they stand at
    cases: dict[str, Comment] = field(default_factory=dict)
    sizes: dict[str, float] = field(default_factory=dict)  # the `max_error` of a case's mismatch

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
        return (
            self._fails_one_way() and result.outcome.failed and encodable(result.signature) != self.signature
        )

    def _fails_one_way(self) -> bool:
        """Whether the group lists a single way to fail. Only then is its signature checked."""
        return sum(outcome.failed for outcome in self.outcomes) == 1 and len(self.stages) <= 1

    def is_exceeded(self, result: Result) -> bool:
        """Whether a mismatch is of a graver kind than the listed one, or has grown tenfold."""
        if result.outcome != Outcome.MISMATCH:
            return False
        listed = self.sizes.get(entry_name(result.suite, result.case))
        if listed == math.inf:
            return False
        if listed is not None and (result.max_error or 0.0) >= GROWTH * listed * (1 - 1e-9) > 0:
            return True
        was = _gravity(self.signature) if self._fails_one_way() else None
        was = 0 if was is None and listed is not None else was
        return was is not None and (_gravity(result.signature) or 0) > was

    def describe(self, name: str = "") -> str:
        """The listed failure in words, with the size of the mismatch of the case `name`, if it has one."""
        text = " or ".join(self.outcomes)
        if self.stages:
            text += f" at {' or '.join(self.stages)}"
        if self.architecture:
            text += f" on {self.architecture}"
        text += f": {self.signature}" if self.signature else ""
        return f"{text} (max_error {self.sizes[name]:g})" if name in self.sizes else text


def _gravity(signature: str) -> int | None:
    return _GRAVITY.get(without_ops(signature))


def size_of(result: Result) -> float | None:
    """What a list records of wrong values: their largest error, rounded down to three digits."""
    if result.outcome != Outcome.MISMATCH or _gravity(result.signature) or not result.max_error:
        return None
    if not math.isfinite(result.max_error):
        return None
    return float(Context(prec=3, rounding=ROUND_DOWN).create_decimal(repr(result.max_error)))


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
    """A case's name in a list: its id without the suite's name."""
    return encodable(case_id.removeprefix(f"{suite}/") if suite else case_id)


def recorded_toolchain(toolchain: dict[str, str], config: str = "") -> dict[str, str]:
    """For the list of one `config`, without the compilers of the others."""
    others = {name for name in toolchain if config and name.startswith(OWN_COMPILER)} - {
        OWN_COMPILER + config
    }
    return {
        name: version for name, version in toolchain.items() if name not in {*_UNRECORDED_PACKAGES, *others}
    }


def list_in_force(xfail_dir: Path, suite: str, lineage: Sequence[str]) -> Path | None:
    """The list of the first config in `lineage` that has one: a config, then those that it extends."""
    return next((path for config in lineage if (path := list_path(xfail_dir, suite, config)).exists()), None)


def toolchain_changes(recorded: dict[str, str], current: dict[str, str]) -> list[str]:
    """The versions that differ. Packages that one side lacks and labels such as "+cpu" are ignored."""
    return [
        f"{package} {version} (this run: {current[package]})"
        for package, version in sorted(recorded.items())
        if package in current and version.removesuffix("+cpu") != current[package].removesuffix("+cpu")
    ]
