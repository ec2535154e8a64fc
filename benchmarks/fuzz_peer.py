"""The causes of failure that `harness fuzz` finds on a config, beside NNSmith's models in the same time.

It needs `pip install nnsmith`. NNSmith's models get its own inputs, and go through `harness run`. Its first
survey of what PyTorch can export is not timed. A cause is an outcome, a stage and a signature. Wrong values
count as one cause, as only reducing them would tell them apart.
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from commands import timed
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model
from nnsmith.narrow_spec import auto_opset

from harness.core.case import DataSet
from harness.core.results import Outcome, Stage, read_run
from harness.formats.onnx import graphs
from harness.formats.onnx.folders import write_case_folder

THEIR_DEFAULTS = {
    "method": "symbolic-cinit",
    "max_nodes": 5,
    "max_elem_per_tensor": 65536,
    "timeout_ms": 10000,
}
MOST_BYTES = 8 << 30  # making a model can take all of a machine's memory


def write_model(kind: Any, ops: Any, seed: int, folder: Path) -> None:
    model = kind.from_gir(model_gen(opset=ops, seed=seed, **THEIR_DEFAULTS).make_concrete())
    model.refine_weights()
    inputs, proto = model.make_oracle().input, model.native_model
    given = [inputs[value.name] for value in graphs.runtime_inputs(proto.graph)]
    write_case_folder(folder, proto, [DataSet(given)])


def summary(run: Path) -> str:
    results = [result for result in read_run(run).results if result.outcome != Outcome.SKIPPED]
    failed = [r for r in results if r.outcome.failed and r.stage not in (Stage.LOAD, Stage.REFERENCE)]
    causes = {
        r.outcome
        if r.outcome == Outcome.MISMATCH
        else (r.outcome, r.stage, r.signature.partition(" [in ")[0])
        for r in failed
    }
    return f"{len(results)} cases, {len(failed)} failures, {len(causes)} causes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="upstream-cpu")
    parser.add_argument("--count", type=int, default=100, help="of NNSmith's models, which sets the time")
    args = parser.parse_args()
    options = ["-c", args.config, "-n", "1", "--no-cache", "--timeout", "40"]
    # It was written for the exporter that is no longer PyTorch's default.
    exporter = patch("torch.onnx.export", partial(torch.onnx.export, dynamo=False))
    with tempfile.TemporaryDirectory() as scratch, exporter:
        kind = Model.init("onnx", backend_target="cpu")
        kind.add_seed_setter()
        ops, start = auto_opset(kind), time.perf_counter()
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, limits[1]))
        for seed in range(args.count):
            with suppress(Exception):  # it cannot export all that it draws
                write_model(kind, ops, seed, Path(scratch, "models", str(seed)))
        resource.setrlimit(resource.RLIMIT_AS, limits)
        timed(["harness", "run", f"{scratch}/models", *options, "--out", f"{scratch}/theirs"])
        theirs = time.perf_counter() - start
        print(f"NNSmith: {summary(Path(scratch, 'theirs'))} in {theirs:.0f} s")
        fuzz = ["harness", "fuzz", *options, "--no-triage", "--budget", f"{theirs:.0f}s"]
        ours = timed([*fuzz, "--out", f"{scratch}/ours"])
        print(f"harness fuzz: {summary(Path(scratch, 'ours'))} in {ours:.0f} s")


if __name__ == "__main__":
    main()
