"""What ten times the cases cost: the time of a run with no cache, and the workers' peak memory.

python benchmarks/runner_scaling.py [--cases 128] [--jobs 2]
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import onnx
from commands import timed

from harness.core.results import Outcome, read_run

OPS = ("Add", "Mul", "Sub", "Max")


def write_cases(folder: Path, count: int) -> None:
    """No two are alike, and any hundred are about as much work as any other."""
    folder.mkdir()
    for index in range(count):
        shape = f"float[{2 + index % 7}, {3 + index % 11}]"
        body = f"<float k = {{{index + 0.5}}}> {{ y = {OPS[index % len(OPS)]}(x, k) }}"
        text = f'<ir_version: 10, opset_import: ["" : 21]> g ({shape} x) => ({shape} y) {body}'
        onnx.save(onnx.parser.parse_model(text), folder / f"case_{index:05}.onnx")


def measure(scratch: Path, count: int, jobs: str) -> tuple[float, float]:
    cases, out = scratch / f"cases-{count}", scratch / f"out-{count}"
    write_cases(cases, count)
    options = ["-c", "native-cpu", "--no-cache", "-n", jobs, "--out", str(out)]
    seconds = timed(["harness", "run", str(cases), *options])
    results = read_run(out).results
    if sum(result.outcome == Outcome.PASS for result in results) != count:
        sys.exit(f"not all of the {count} cases passed")
    sizes = [(result.peak_memory or 0) / 2**20 for result in results]
    tenths = [statistics.median(sizes[i * count // 10 : (i + 1) * count // 10]) for i in range(10)]
    print(
        f"{count:>6} cases{seconds:>9.1f} s, MiB by tenth:", *(f"{size:.0f}" for size in tenths), flush=True
    )
    return seconds, max(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=128)
    parser.add_argument("--jobs", default="2")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (measure(Path(scratch), count, args.jobs) for count in (args.cases, 10 * args.cases))
    print(f"ten times the cases: {many[0] / few[0]:.1f} x the time, {many[1] / few[1]:.2f} x the peak memory")


if __name__ == "__main__":
    main()
