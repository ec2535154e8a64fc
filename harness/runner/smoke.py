"""`--smoke`: the few cases that between them exercise most of what a suite does, by greedy set cover."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from harness.backends.config import get_config
from harness.core.case import Case, Exercise
from harness.core.config import Config
from harness.core.facets import Facet
from harness.core.store import Store
from harness.core.toolchain import current_toolchain, source_digest
from harness.runner.messages import Task
from harness.runner.pool import Pool
from harness.runner.resume import case_digests

_SHARE = 0.175  # of the cases, unless it takes more to hold every op
_LEAST = 20
# A rule goes wrong on its op's attributes and optional inputs, and a compiler on a form of IR.
_WORTH = {Facet.ATTRIBUTE: 12, Facet.INPUT: 12, Facet.OPSET: 2, Facet.SHAPE: 1, Facet.DTYPE: 1}
_FORM_WORTH = 4

Item = tuple[str, str]  # an op and one of its facets, where an empty op stands for the IR


@dataclass(frozen=True)
class _Candidate:
    id: str
    ops: Mapping[Item, int]  # each with its worth
    rest: Mapping[Item, int]
    cost: int


def smoke_tasks(tasks: Sequence[Task], pool: Pool) -> list[Task]:
    """Each suite is covered by itself, and every config gets the same cases."""
    chosen: set[str] = set()
    for suite in {task.case.suite for task in tasks}:
        own = [task for task in tasks if task.case.suite == suite]
        # Its workers define the custom ops of the rule files, which a case may need in order to load.
        config = get_config("native-cpu").with_rules(own[0].config.rules)
        chosen |= choose(_survey(list({task.case.id: task.case for task in own}.values()), config, pool))
    return [task for task in tasks if task.case.id in chosen]


def _survey(cases: Sequence[Case], config: Config, pool: Pool) -> dict[str, Exercise]:
    """Kept on disk. No compiler is asked, so it outlasts a rebuild."""
    store, digests = Store("exercises-1"), case_digests(cases)
    stamp = source_digest(), current_toolchain(), config.rules
    key = hashlib.sha256(ascii((stamp, sorted(digests.items()))).encode()).hexdigest()
    if content := store.read(key):
        return msgspec.msgpack.decode(content, type=dict[str, Exercise])
    found = pool.survey([Task(case, config, survey=True) for case in cases])
    store.write(key, msgspec.msgpack.encode(found))
    return found


def choose(exercises: Mapping[str, Exercise]) -> set[str]:
    shown = {op for exercise in exercises.values() if not exercise.weak for op in exercise.ops}
    candidates, weak = [], []
    for name, exercise in sorted(exercises.items()):
        if exercise.weak and exercise.ops and shown.issuperset(exercise.ops):
            # It would show no fault in its op or attributes, so it counts only for its shapes and its IR.
            shapes = [f for facets in exercise.facets.values() for f in facets if f.startswith(Facet.SHAPE)]
            weak.append(_candidate(name, Exercise([], {}, [*exercise.forms, *shapes], exercise.kernels)))
        else:
            candidates.append(_candidate(name, exercise))
    # A case that could not be surveyed may hold any op.
    chosen = {each.id for each in candidates if not each.ops}
    covered: set[Item] = set()
    alone = {item for each in candidates if len(each.ops) == 1 for item in each.ops}
    # Among other ops a fault may not show, so an op that has cases of its own gets one of those.
    for among in ([each for each in candidates if len(each.ops) == 1], candidates):
        for each in _greedily(among, covered, until_ops=True):
            chosen.add(each.id)
    singles = [each for each in candidates if len(each.ops) == 1 or not alone.issuperset(each.ops)]
    for each in _greedily([*singles, *weak], covered, until_ops=False):
        if len(chosen) >= max(_LEAST, _SHARE * len(exercises)):
            break
        chosen.add(each.id)
    return chosen


def _candidate(name: str, exercise: Exercise) -> _Candidate:
    rest = {("", form): _FORM_WORTH for form in exercise.forms}
    for op, facets in exercise.facets.items():
        rest |= {(op, facet): _WORTH[Facet(facet.partition(":")[0])] for facet in facets}
    return _Candidate(name, {(op, ""): 1 for op in exercise.ops}, rest, 2 + exercise.kernels)


def _greedily(
    candidates: Sequence[_Candidate], covered: set[Item], *, until_ops: bool
) -> Iterator[_Candidate]:
    """The candidates that add the most for their cost, in turn. With `until_ops`, each must add an op."""

    def merit(each: _Candidate) -> float:
        if until_ops and covered.issuperset(each.ops):
            return 0
        return (
            sum(n for item, n in (*each.ops.items(), *each.rest.items()) if item not in covered) / each.cost
        )

    heap = [(-merit(each), number) for number, each in enumerate(candidates)]
    heapq.heapify(heap)
    while heap:  # a merit only falls, so one that still leads when it is worked out again is the best
        promised, number = heapq.heappop(heap)
        if (now := -merit(best := candidates[number])) == promised != 0:
            covered.update(best.ops, best.rest)
            yield best
        elif now:
            heapq.heappush(heap, (now, number))
