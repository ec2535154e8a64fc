"""Our modules against upstream's on the models suite: time to compile and to run, with equal flags.

Everything runs on one thread, the references too, so that workers do not disturb each other.

python benchmarks/model_speed.py [TARGET...] [--jobs 1] [--out reports/model-speed] [--cache DIR]
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from commands import timed

from harness.cases import discover
from harness.cases.case import OnnxModel
from harness.cases.reuse import keeping_in
from harness.results import Outcome, Result, read_run
from harness.runner.cache import CompileCache
from harness.runner.timing import best_time

CONFIGS = """
[configs.ours]
extends = "native-cpu"
device = "local-sync"

[configs.upstream]
extends = "upstream-cpu"
device = "local-sync"
"""
CACHE_LIMIT = 40 << 30
COLUMNS = ("run/upstream", "compile/upstream", "run/onnxruntime", "run/PyTorch")


def sweep(args: argparse.Namespace, scratch: Path) -> None:
    (scratch / "configs.toml").write_text(CONFIGS, encoding="utf-8")
    options = ["-n", args.jobs, "--out", str(args.out), "--cache-limit", str(CACHE_LIMIT)]
    timed(["harness", "sweep", *args.targets, "-c", str(scratch / "configs.toml"), *options])


def onnxruntime_time(case_id: str) -> float | None:
    """With its graph optimisations, which it does not use as a reference."""
    import onnxruntime

    with keeping_in(CompileCache(CACHE_LIMIT)):
        subject = discover([case_id])[0].cases[0].load()
    if not isinstance(subject.model, OnnxModel):
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(
        subject.model.path or subject.model.proto.SerializeToString(), options
    )
    names = [value.name for value in session.get_inputs()]
    return best_time(partial(session.run, None, dict(zip(names, subject.data_sets[0].inputs, strict=True))))


def ratios(ours: Result, upstream: Result) -> dict[str, float]:
    """Below 1, ours is the quicker."""
    found, run = {}, ours.timings["inference"]
    if upstream.outcome == Outcome.PASS:
        found["run/upstream"] = run / upstream.timings["inference"]
        if not (ours.cached or upstream.cached):
            found["compile/upstream"] = ours.timings["compile"] / upstream.timings["compile"]
    if ours.opsets and (seconds := onnxruntime_time(ours.case)):
        found["run/onnxruntime"] = run / seconds
    if ours.reference == "pytorch":
        found["run/PyTorch"] = run / ours.timings["reference_inference"]
    return found


def report(folder: Path) -> None:
    results = {(result.case, result.config): result for result in read_run(folder).results}
    columns: dict[str, list[float]] = defaultdict(list)

    def row(name: str, cells: list[str]) -> None:
        print(f"{name:<36}" + "".join(f"{cell:>18}" for cell in cells), flush=True)

    row("", list(COLUMNS))
    for case in sorted({case for case, _ in results}):
        if (ours := results[case, "ours"]).outcome != Outcome.PASS:
            row(case, [ours.outcome])
            continue
        found = ratios(ours, results[case, "upstream"])
        row(case, [f"{found[name]:.2f}" if name in found else "-" for name in COLUMNS])
        for name, ratio in found.items():
            columns[name].append(ratio)
    for title, summary in (("geometric mean", statistics.geometric_mean), ("largest", max)):
        row(title, [f"{summary(columns[name]):.2f}" if columns[name] else "-" for name in COLUMNS])
    row("cases", [str(len(columns[name])) for name in COLUMNS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", help="default: the models suite")
    parser.add_argument("--jobs", default="1", help="at most one for each idle core")
    parser.add_argument("--out", type=Path, default=Path("reports/model-speed"))
    parser.add_argument("--cache", help="a cache to fill for later runs; a hit has no compile time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HARNESS_CACHE_DIR"] = args.cache or str(Path(scratch, "cache"))
        os.environ["IREE_COMPILER_TASK_COUNT"] = "1"
        sweep(args, Path(scratch))
        report(args.out)


if __name__ == "__main__":
    main()
