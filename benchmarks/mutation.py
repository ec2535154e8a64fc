"""Plants small faults in the ONNX rules, one at a time, and counts how many the cases catch.

The cases that hold the op are tried in turn: those of `--smoke`, the rest of the node suite, the other
suites, and the op's own among 1,500 generated cases. A fault is caught if a case that passes without it fails
with it. Only cases whose MLIR it changes are compiled.
"""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

from mutants import Mutant, mutants

from harness.backends.config import get_config
from harness.cases import CaseOptions, discover
from harness.cases.generated.dice import Dice
from harness.cases.generated.onnx import schedule
from harness.core.case import Case, Model, shapes_of
from harness.core.errors import LoadError, SkipCase
from harness.core.results import Outcome
from harness.core.user_rules import load_rules
from harness.lowering import Profile
from harness.lowering.onnx import registry
from harness.runner import Pool, Settings, Task
from harness.runner.smoke import smoke_tasks

SUITES = ("onnx_node", "onnx_regressions", "onnx_contrib", "findings")
FUZZ_COUNT = 1500
RANKS = ("--smoke", "the node suite", "all suites", "generated cases")


def loaded(cases: Sequence[Case]) -> Iterator[tuple[Case, set[str], Model]]:
    for case in cases:
        with suppress(LoadError, SkipCase):
            subject = case.load()
            shapes = shapes_of(subject.data_sets[0].inputs) if subject.data_sets else None
            yield case, set(subject.ops), (shapes and subject.model.specialised(shapes)) or subject.model


def mlir_of(model: Model) -> str:
    try:
        return str(model.lower(Profile()).module)
    except Exception as error:  # a planted fault may raise anything
        return repr(error)


@cache
def rules_with(file: Path) -> dict[tuple[str, str], list[registry.Rule]]:
    """The table of rules as it is once this file is loaded. The one in force stays clean."""
    clean = registry._RULES
    registry._RULES = {key: list(rules) for key, rules in clean.items()}
    load_rules(str(file))
    faulty, registry._RULES = registry._RULES, clean
    return faulty


class Hunter:
    def __init__(self, pool: Pool, config: str, seed: int) -> None:
        self._pool, self._config = pool, get_config(config)
        self._suites = list(loaded([case for each in discover(SUITES) for case in each.cases]))
        node = [Task(case, self._config) for case in discover(SUITES[:1])[0].cases]
        self._rank = {task.case.id: 1 for task in node} | {
            task.case.id: 0 for task in smoke_tasks(node, pool)
        }
        options = CaseOptions(seed=seed, settings={"count": str(FUZZ_COUNT)})
        self._drawn = discover(["fuzz"], options)[0].cases
        self._clean: dict[str, str] = {}
        self._passes: dict[str, bool] = {}
        self._generated = cache(lambda op: list(loaded([c for c in self._drawn if c.id.endswith(f"_{op}")])))

    def caught_by(self, mutant: Mutant, file: Path) -> int:
        """The first of RANKS that catches it, or their number if none does."""
        own = (each for each in self._suites if each[1] & {*mutant.ops})
        for case, _, model in sorted(own, key=lambda each: (self._rank.get(each[0].id, 2), len(each[1]))):
            if self._catches(case, model, file):
                return self._rank.get(case.id, 2)
        generated = (each for op in mutant.ops for each in self._generated(op))
        return 3 if any(self._catches(case, model, file) for case, _, model in generated) else 4

    def _catches(self, case: Case, model: Model, file: Path) -> bool:
        clean = self._clean.get(case.id) or self._clean.setdefault(case.id, mlir_of(model))
        with patch.object(registry, "_RULES", rules_with(file)):
            if mlir_of(model) == clean:
                return False
        if not self._pool.run(case, self._config.with_rules([str(file)])).outcome.failed:
            return False
        if case.id not in self._passes:
            self._passes[case.id] = self._pool.run(case, self._config).outcome == Outcome.PASS
        return self._passes[case.id]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="a seeded sample of the faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--config", default="native-jit")
    parser.add_argument("--only", default="", help="only the faults whose description holds this")
    args = parser.parse_args()
    every = mutants()
    chosen = [each for each in Dice(args.seed).shuffled(every)[: args.count] if args.only in str(each)]
    counts: Counter[int] = Counter()
    with tempfile.TemporaryDirectory() as folder, Pool(Settings(jobs=2, confirm=False, timeout=20)) as pool:
        hunter = Hunter(pool, args.config, args.seed)
        for number, mutant in enumerate(chosen):
            (file := Path(folder, f"fault_{number}.py")).write_text(mutant.source(), encoding="utf-8")
            counts[by := hunter.caught_by(mutant, file)] += 1
            if by:
                drawn = "" if {*mutant.ops} & {*schedule.ops()} else " (the op is not generated)"
                print(f"{f'needs {RANKS[by]}' if RANKS[by:] else 'survives'}: {mutant}{drawn}", flush=True)
    print(f"{len(chosen)} of {len(every)} faults planted")
    for rank, name in enumerate(RANKS):
        caught = sum(counts[each] for each in range(rank + 1))
        print(f"with {name}, {caught} are caught ({caught / len(chosen):.1%})")


if __name__ == "__main__":
    main()
