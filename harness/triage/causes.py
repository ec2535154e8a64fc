"""Sorts the failures of generated cases into causes, reducing as few of them as it can.

One wrong op fails many graphs, each under a signature of its own. So the simplest failure is reduced first,
and any other that has the same signs and holds the reduced ops, on the same dtypes, is put down to it.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.facets import Facet
from harness.core.failure import names_no_op
from harness.core.results import Cause, Outcome, Result
from harness.triage.checks import bug_of
from harness.triage.finding import Finding
from harness.triage.groups import Group
from harness.triage.output import RECORD

_GRAVEST = (Outcome.MISMATCH, Outcome.CRASH)


@dataclass
class Found:
    """One cause on one config."""

    group: Group
    known_from: str = ""  # the suite whose list has it
    members: list[Result] = field(default_factory=list)
    patterns: list[Result] = field(default_factory=list)  # reduced cases that showed it

    def explains(self, result: Result) -> bool:
        example = self.group.example
        if (result.config, bug_of(result)) != (example.config, bug_of(example)):
            return False
        if not names_no_op(result.outcome, result.stage) or _ops(result) == _ops(example):
            return True
        return any(_ops(result) == _ops(each) or _holds(result, each) for each in self.patterns)


def _ops(result: Result) -> set[str]:
    return set(result.ops) - {"Constant"} or set(result.ops)


def _holds(result: Result, part: Result) -> bool:
    return all(
        op in result.ops
        and {f for f in part.facets.get(op, ()) if f.startswith(Facet.DTYPE)} <= {*result.facets.get(op, ())}
        for op in _ops(part)
    )


class Causes:
    def __init__(
        self,
        out: Path,
        known: Mapping[str, Mapping[Cause, str]],
        reduce: Callable[[Result, Path], Finding | str],
    ) -> None:
        """`known` is by config. `reduce` writes to a folder, or says why it does not."""
        self._out, self._known, self._reduce = out, known, reduce
        self.found: list[Found] = []
        # What an earlier run left there would pass for this one's.
        for record in out.glob(f"[0-9]*/{RECORD}"):
            shutil.rmtree(record.parent, ignore_errors=True)
        (out / "index.json").unlink(missing_ok=True)

    @property
    def new(self) -> list[Found]:
        return [each for each in self.found if not each.known_from]

    def sort(self, failures: Iterable[Result]) -> Iterable[Found]:
        """Gives each new cause as it is found."""
        for result in sorted(failures, key=_urgency):
            found = next((each for each in self.found if each.explains(result)), None) or self._open(result)
            found.members.append(result)
            found.group.results = len(found.members)
            if len(found.members) == 1 and not found.known_from:
                yield found

    def _open(self, result: Result) -> Found:
        known, folder = self._known[result.config], self._out / str(len(self.new) + 1)
        found = Found(
            Group(Cause.of(result), 0, result, folder), known.get(Cause.of(result), ""), [], [result]
        )
        outcome = "it is known" if found.known_from else self._reduce(result, folder)
        if isinstance(outcome, str):
            found.group.problem = outcome
        elif bug_of(reduced := outcome.result) != bug_of(result):
            found.group.finding = outcome
            found.group.problem = f"it now gives {Cause.of(reduced).describe()}"
        else:
            found.group.finding, found.patterns = outcome, [reduced]
            found.known_from = known.get(Cause.of(reduced), "")
            earlier = next((each for each in self.found if each.explains(reduced)), None)
            if earlier or found.known_from:
                shutil.rmtree(folder, ignore_errors=True)
            if earlier:
                earlier.patterns.append(reduced)
                return earlier
        self.found.append(found)
        return found


def _urgency(result: Result) -> tuple[bool, bool, int, str, str]:
    """Wrong results first and refusals last, as time may run out."""
    refused = result.outcome == Outcome.UNSUPPORTED
    return result.outcome not in _GRAVEST, refused, len(result.ops), result.case, result.config
