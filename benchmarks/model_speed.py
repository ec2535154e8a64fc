"""Our modules on the models suite, beside the references and, with equal flags, upstream's modules.

A sweep compiles and checks every module. Those that pass are then called in turn with the references, round
after round, since a shared machine's speed drifts by more than they differ. Everything runs on one thread.

python benchmarks/model_speed.py [TARGET...] [-k EXPR] [--target llvm-cpu-host] [--upstream]
"""

from __future__ import annotations

import argparse
import gc
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from commands import timed

from harness.backends.config import get_config
from harness.cases import discover
from harness.core.backend import Binary
from harness.core.case import Subject
from harness.core.config import Config
from harness.core.results import Outcome, Result, read_run
from harness.core.store import keeping_in
from harness.formats.onnx.model import OnnxModel
from harness.runner.cache import CompileCache, run_store

Call = Callable[[], object]

CONFIGS = """
[configs.ours]
frontend = "native"
target = "{target}"
device = "local-sync"

[configs.upstream]
frontend = "upstream"
target = "{target}"
device = "local-sync"
"""
CACHE_LIMIT = 40 << 30
COLUMNS = ("run/upstream", "compile/upstream", "run/onnxruntime", "run/PyTorch")
LEAST_ROUNDS, ENOUGH_SECONDS = 5, 5.0


def sweep(args: argparse.Namespace, configs: Path) -> None:
    options = ["-n", args.jobs, "--out", str(args.out), "--cache-limit", str(CACHE_LIMIT)]
    options += ["--configs", str(configs), "-c", "ours", *["-c", "upstream"] * args.upstream]
    timed(["harness", "sweep", *args.targets, *options, *["-k", args.k] * bool(args.k)])


def module_call(subject: Subject, config: Config, scratch: Path) -> Call:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    backend = config.start()
    cache, module = CompileCache(run_store(CACHE_LIMIT), backend), backend.import_model(subject.model, folder)
    binary = cache.get(cache.key(module.path), folder, shared=False)
    if not isinstance(binary, Binary):
        binary = backend.compile(module, folder)
    return partial(backend.load(binary, module), subject.data_sets[0].inputs)


def reference_calls(subject: Subject) -> dict[str, Call]:
    """onnxruntime has its graph optimisations here, which it does not use as a reference."""
    import onnxruntime
    import torch

    torch.set_num_threads(1)
    inputs = subject.data_sets[0].inputs
    calls: dict[str, Call] = {}
    for reference in subject.references:
        if reference.name == "pytorch":
            calls["PyTorch"] = partial(reference.run, inputs)
    if isinstance(subject.model, OnnxModel):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        model = subject.model.path or subject.model.proto.SerializeToString()
        session = onnxruntime.InferenceSession(model, options)
        names = [value.name for value in session.get_inputs()]
        calls["onnxruntime"] = partial(session.run, None, dict(zip(names, inputs, strict=True)))
    return calls


def in_turn(ours: Call, others: dict[str, Call]) -> dict[str, float]:
    """Our time over each other's: the median of the rounds' ratios. Each round reverses the order."""
    order = [("ours", ours), *others.items()]
    for _, call in order:
        call()
    rounds: list[dict[str, float]] = []
    while len(rounds) < LEAST_ROUNDS or sum(sum(times.values()) for times in rounds) < ENOUGH_SECONDS:
        rounds.append({})
        for name, call in order:
            start = time.perf_counter()
            call()
            rounds[-1][name] = time.perf_counter() - start
        order.reverse()
    return {name: statistics.median(times["ours"] / times[name] for times in rounds) for name in others}


def ratios(ours: Result, upstream: Result | None, configs: Path) -> dict[str, float]:
    """Below 1, ours is the quicker."""
    found, others = {}, {}
    with keeping_in(run_store(CACHE_LIMIT)), tempfile.TemporaryDirectory() as scratch:
        subject = discover([ours.case])[0].cases[0].load()
        our_call = module_call(subject, get_config("ours", [configs]), Path(scratch))
        if upstream and upstream.outcome == Outcome.PASS:
            others["upstream"] = module_call(subject, get_config("upstream", [configs]), Path(scratch))
            if not (ours.cached or upstream.cached):
                found["compile/upstream"] = ours.timings["compile"] / upstream.timings["compile"]
        times = in_turn(our_call, others | reference_calls(subject))
    return found | {f"run/{name}": ratio for name, ratio in times.items()}


def report(folder: Path, configs: Path) -> None:
    results = {(result.case, result.config): result for result in read_run(folder).results}
    columns: dict[str, list[float]] = defaultdict(list)

    def row(name: str, cells: list[str]) -> None:
        print(f"{name:<36}" + "".join(f"{cell:>18}" for cell in cells), flush=True)

    row("", list(COLUMNS))
    for case in sorted({case for case, _ in results}):
        if (ours := results[case, "ours"]).outcome != Outcome.PASS:
            row(case, [ours.outcome])
            continue
        found = ratios(ours, results.get((case, "upstream")), configs)
        gc.collect()
        row(case, [f"{found[name]:.2f}" if name in found else "-" for name in COLUMNS])
        for name, ratio in found.items():
            columns[name].append(ratio)
    for title, summary in (("geometric mean", statistics.geometric_mean), ("largest", max)):
        row(title, [f"{summary(columns[name]):.2f}" if columns[name] else "-" for name in COLUMNS])
    row("cases", [str(len(columns[name])) for name in COLUMNS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", help="default: the models suite")
    parser.add_argument("-k", default="", help="only the cases that match")
    parser.add_argument("--target", default="llvm-cpu-host")
    parser.add_argument("--upstream", action="store_true", help="also compile with IREE's importers")
    parser.add_argument("--jobs", default="1", help="at most one for each idle core")
    parser.add_argument("--out", type=Path, default=Path("reports/model-speed"))
    parser.add_argument("--cache", help="a cache to fill for later runs; a hit has no compile time")
    parser.add_argument("--no-sweep", action="store_true", help="time the modules of the sweep in --out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HARNESS_CACHE_DIR"] = args.cache or str(Path(scratch, "cache"))
        os.environ["IREE_COMPILER_TASK_COUNT"] = "1"
        configs = Path(scratch, "configs.toml")
        configs.write_text(CONFIGS.format(target=args.target), encoding="utf-8")
        if not args.no_sweep:
            sweep(args, configs)
        report(args.out, configs)


if __name__ == "__main__":
    main()
