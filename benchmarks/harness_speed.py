"""What batching and the compile cache gain, and that neither changes an outcome.

python benchmarks/harness_speed.py [--suite onnx_node] [--config native-cpu] [--sample 200] [--jobs 2]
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="onnx_node")
    parser.add_argument("--config", default="native-cpu")
    parser.add_argument("--sample", default="200", help="more than the suite has takes all of it")
    parser.add_argument("--jobs", default="2")
    args = parser.parse_args()
    words = [args.suite, "-c", args.config, "--sample", args.sample, "-n", args.jobs]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_CACHE_DIR"], out = str(Path(folder, "cache")), Path(folder, "out")
        # Discovery has a cache of its own, which is not what is measured here.
        timed(["harness", "run", *words, "--list"])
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
