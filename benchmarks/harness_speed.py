"""What batching, the compile cache and `--smoke` gain, and that none changes an outcome.

python benchmarks/harness_speed.py [--suite onnx_node] [--config native-cpu] [--sample 200] [--jobs 2]
python benchmarks/harness_speed.py --smoke
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from commands import timed

from harness.core.results import read_run

Outcomes = dict[str, tuple[str, str, str]]


def timed_run(words: list[str], out: Path) -> tuple[float, Outcomes]:
    seconds = timed(["harness", "run", *words, "--out", str(out)])
    return seconds, {r.case: (r.outcome, r.stage, r.signature) for r in read_run(out).results}


def time_smoke(words: list[str], out: Path) -> int:
    """With no compile cache. The first smoke run also surveys the cases, which a rebuild does not undo."""
    whole, expected = timed_run([*words, "--no-cache"], out)
    print(f"{'whole':<12}{len(expected):>6} cases{whole:>9.1f} s")
    for name in ("first smoke", "smoke"):
        seconds, outcomes = timed_run([*words, "--no-cache", "--smoke"], out)
        print(f"{name:<12}{len(outcomes):>6} cases{seconds:>9.1f} s{whole / seconds:>7.1f} x")
    return int(not outcomes.items() <= expected.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="onnx_node")
    parser.add_argument("--config", default="native-cpu")
    parser.add_argument("--sample", default="200", help="more than the suite has takes all of it")
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--smoke", action="store_true", help="time --smoke beside the whole suite")
    args = parser.parse_args()
    words = [args.suite, "-c", args.config, "-n", args.jobs, *["--sample", args.sample] * (not args.smoke)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_CACHE_DIR"], out = str(Path(folder, "cache")), Path(folder, "out")
        # Discovery has a cache of its own, which is not what is measured here.
        timed(["harness", "run", *words, "--list"])
        if args.smoke:
            return time_smoke(words, out)
        runs = {
            "one by one": timed_run([*words, "--batch", "1", "--no-cache"], out),
            "batched": timed_run(words, out),
            "cached": timed_run(words, out),
        }
    slowest, alone = runs["one by one"]
    differences = 0
    for name, (seconds, outcomes) in runs.items():
        print(f"{name:<12}{len(outcomes):>6} cases{seconds:>9.1f} s{slowest / seconds:>7.1f} x")
        for case in sorted(alone.keys() | outcomes.keys()):
            if alone.get(case) != outcomes.get(case):
                differences += 1
                print(f"  {case}: {outcomes.get(case)}, but alone {alone.get(case)}")
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
