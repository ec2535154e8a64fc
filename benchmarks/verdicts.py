"""How often the rounding rule calls a correct program wrong, and whether it lets a planted fault pass.

python benchmarks/verdicts.py [--programs 240] [--seed 0] [-c native-cpu]
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from verdict_programs import Program, programs

from harness.backends import get_config
from harness.core.backend import Backend, Function
from harness.core.case import Case, Subject
from harness.core.compare import default_rtol
from harness.core.difference import rms
from harness.core.failure import Failure, Outcome, Stage
from harness.core.results import Result
from harness.core.rounding import Rounding
from harness.runner.expected import ask
from harness.runner.judge import Judge

_BATCH = 16
_TIMES_THE_NOISE = 10
_SIZES = [0.5 * 2 ** (-step / 2) for step in range(28)]  # of faults, from 50% down
_STATED = {"float32": 0.001, "float16": 0.03, "bfloat16": 0.1}


@dataclass(frozen=True, kw_only=True)
class Loaded(Case):
    subject: Subject

    def load(self) -> Subject:
        return self.subject


class Trial:
    """One compiled program, judged as `harness run` judges. The reference never has the fault."""

    def __init__(self, program: Program, subject: Subject, compiled: Function) -> None:
        self._program, self._subject, self._compiled = program, subject, compiled
        self._inputs, self._wide = subject.data_sets[0].inputs, subject.model.widened()
        self._reference, self._expected = ask(subject.references, self._inputs)
        self._exact = self._in_float64(0)

    def _with_fault(self, size: float) -> list:
        return [self._inputs[0], np.full(1, size, self._program.dtype)]

    def _in_float64(self, size: float, draw: int = 0) -> np.ndarray:
        return self._wide(self._with_fault(size), Rounding(draw))[0].data

    def _distance(self, output: np.ndarray) -> float:
        return rms(np.abs(output.astype(np.float64) - self._exact))

    def output(self, size: float) -> np.ndarray:
        return np.array(self._compiled(self._with_fault(size))[0])

    def verdict(self, output: np.ndarray) -> str:
        result = Result(self._program.id, "", Outcome.PASS, Stage.COMPARE, reference=self._reference.name)
        judge = Judge(Loaded(id=result.case, subject=self._subject), self._subject, result)
        try:
            judge.check(0, self._inputs, [output], self._expected)
        except Failure as failure:
            return "mismatch" if failure.outcome == Outcome.MISMATCH else "inconclusive"
        return "rounding" if result.noise else "tolerance"

    def passes(self, output: np.ndarray) -> bool:
        return self.verdict(output) in ("rounding", "tolerance")

    def noise(self) -> float:
        """The largest RMS error of the reference, the correct module and, if quantised, flipped levels."""
        runs = [self._expected[0], self.output(0)]
        runs += [self._in_float64(0, draw) for draw in (1, 2)] if "int8" in self._program.precision else []
        # Less than this is within the ordinary tolerance, and never comes before the rule.
        least = default_rtol("float32") * rms(np.abs(self._exact))
        return max(least, *map(self._distance, runs))

    def fault_of_ten_times_the_noise(self) -> float:
        size, wanted = 2.0**-14, _TIMES_THE_NOISE * self.noise()
        while (moved := self._distance(self._in_float64(size))) < wanted and size < 100:
            size *= min(4.0, max(1.05, wanted / moved)) if moved else 4.0
        return size

    def with_one_wrong_element(self) -> np.ndarray:
        """One element is off by a quarter of the largest."""
        output = self.output(0)
        output.flat[self._program.seed * 7 % output.size] += output.dtype.type(np.abs(self._exact).max() / 4)
        return output

    def smallest_fault_shown(self) -> float:
        shown, hidden = -1, len(_SIZES)
        while hidden - shown > 1:
            middle = (shown + hidden) // 2
            shown, hidden = (shown, middle) if self.passes(self.output(_SIZES[middle])) else (middle, hidden)
        return _SIZES[shown] if shown >= 0 else 1.0


def trials(backend: Backend, batch: Sequence[Program]) -> Iterator[tuple[Program, Trial]]:
    with tempfile.TemporaryDirectory() as scratch:
        subjects, folders = (
            [each.load() for each in batch],
            [Path(tempfile.mkdtemp(dir=scratch)) for _ in batch],
        )
        modules = [backend.import_model(s.model, folder) for s, folder in zip(subjects, folders, strict=True)]
        if backend.can_batch:
            binaries = backend.compile_batch(modules, Path(scratch))
        else:
            binaries = list(map(backend.compile, modules, folders))
        for program, subject, module, binary in zip(batch, subjects, modules, binaries, strict=True):
            yield program, Trial(program, subject, backend.load(binary, module))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("-c", "--config", default="native-cpu")
    args = parser.parse_args()
    backend, cases = get_config(args.config).backend, programs(args.programs, args.seed)
    backend.start(None)
    counts, smallest = defaultdict(Counter), defaultdict(list)
    for start in range(0, len(cases), _BATCH):
        for program, trial in trials(backend, cases[start : start + _BATCH]):
            size, precision = trial.smallest_fault_shown(), program.precision
            events = {
                "programs": True,
                trial.verdict(trial.output(0)): True,
                "10x noise passes": trial.passes(trial.output(trial.fault_of_ten_times_the_noise())),
                "one element passes": trial.passes(trial.with_one_wrong_element()),
                "stated fault passes": precision in _STATED
                and trial.passes(trial.output(_STATED[precision])),
            }
            counts[precision].update(happened := [event for event, did in events.items() if did])
            smallest[precision].append(size)
            print(f"{program.id}: {', '.join(happened[1:])}; shows {size:.2%}", file=sys.stderr, flush=True)
    columns = ["programs", "tolerance", "rounding", "inconclusive", "mismatch", *list(events)[2:]]
    print("precision", *columns, "smallest fault shown: least, median, most", sep=" | ")
    for precision, sizes in smallest.items():
        shown = ", ".join(f"{pick(sizes):.2%}" for pick in (min, statistics.median, max))
        print(precision, *(counts[precision][column] for column in columns), shown, sep=" | ")
    total = sum(counts.values(), Counter())
    return int(total["10x noise passes"] > 0 or total["mismatch"] + total["inconclusive"] > len(cases) / 100)


if __name__ == "__main__":
    sys.exit(main())
