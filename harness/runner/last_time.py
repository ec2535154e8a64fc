"""What earlier runs on this machine showed, so that the next starts with what is likeliest to be news."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

import msgspec

from harness.core.config import Config
from harness.core.results import Result, Stage
from harness.core.store import Store
from harness.runner.messages import Task

_LONG_SECONDS = 3.0
_MAX_REMEMBERED = 20_000  # cases of one config


class Turn(IntEnum):
    SURPRISED = 0  # its verdict was not the listed one
    CHANGED = 1  # the case is new or edited, or so is a rule for one of its ops
    FAILED = 2
    USUAL = 3


class _Case(msgspec.Struct, array_like=True):
    digest: str
    ops: list[str]
    turn: Turn
    seconds: int


class _Record(msgspec.Struct):
    cases: dict[str, _Case] = {}
    rule_files: dict[str, str] = {}  # each with its digest


class LastTime:
    """It only orders the work, and decides no verdict. `digests` are those of the cases, by id."""

    def __init__(self, tasks: Sequence[Task], digests: Mapping[str, str]) -> None:
        self._store, self._digests = Store("last-time-1"), digests
        self._records: dict[str, _Record] = {}
        self._edited: dict[str, set[str]] = {}  # by config, the words in the rule files that have changed
        for config in {task.config for task in tasks}:
            record = msgspec.json.decode(self._store.read(config.name) or b"{}", type=_Record)
            texts = _rule_files(config)
            now = {name: hashlib.sha256(text).hexdigest()[:16] for name, text in texts.items()}
            edited = b" ".join(texts[name] for name in now if record.rule_files.get(name) != now[name])
            self._edited[config.name] = set(re.findall(r"\w+", edited.decode(errors="replace")))
            self._records[config.name] = _Record(record.cases, now)

    def turn(self, task: Task) -> Turn:
        cases = self._records[task.config.name].cases
        if (last := cases.get(task.case.id)) is None:
            return Turn.CHANGED
        names = (op.rpartition(".")[2] for op in last.ops)
        same = last.digest == self._digests[task.case.id] and self._edited[task.config.name].isdisjoint(names)
        return last.turn if same else min(last.turn, Turn.CHANGED)

    def failed(self, task: Task) -> bool:
        last = self._records[task.config.name].cases.get(task.case.id)
        return last is not None and last.turn != Turn.USUAL and last.digest == self._digests[task.case.id]

    def seconds(self, task: Task) -> float:
        """Zero unless the case took long."""
        last = self._records[task.config.name].cases.get(task.case.id)
        return last.seconds if last else 0

    def update(self, results: Iterable[Result], unexpected: Iterable[str]) -> None:
        """`unexpected` names the verdicts that are news."""
        news = set(unexpected)
        for result in results:
            seconds = sum(result.timings.get(stage, 0.0) for stage in Stage)
            turn = (
                Turn.SURPRISED
                if result.verdict in news
                else Turn.FAILED
                if result.outcome.failed
                else Turn.USUAL
            )
            cases = self._records[result.config].cases
            cases.pop(result.case, None)
            long = round(seconds) if seconds >= _LONG_SECONDS else 0
            cases[result.case] = _Case(self._digests[result.case], result.ops, turn, long)
        for name, record in self._records.items():
            record.cases = dict(list(record.cases.items())[-_MAX_REMEMBERED:])
            with suppress(UnicodeError):  # a file's name need not be text
                self._store.write(name, msgspec.json.encode(record))


def _rule_files(config: Config) -> dict[str, bytes]:
    files = [*config.backend.rule_files(), *(Path(rule) for rule in config.rules if rule.endswith(".py"))]
    return {str(file): file.read_bytes() for file in files}
