"""How many checks `harness triage` takes on real faults, each planted at a random place in a large graph.

python benchmarks/triage_checks.py                          # every fault, in 300 nodes
python benchmarks/triage_checks.py -k depth --nodes 300 3000
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness import cli
from harness.core.case import DataSet
from harness.formats.onnx.folders import read_case_folder, write_case_folder
from harness.formats.onnx.model import OnnxModel

CASES = Path(__file__).parent.parent / "suites" / "onnx_regressions" / "onnx"
FAULTS = (
    "averagepool_ceil_count_include_pad",
    "depthtospace_crd_block3",
    "if_branches_differ_in_rank",
    "loop_scan_output_runtime_trip_count",
    "softmax_opset11_default_axis",
    "attention_dynamic_batch_and_seq",
)


def filler(graph: onnx.GraphProto, source: str, prefix: str, length: int, rng: random.Random) -> str:
    """Adds elementwise ops with skip connections, which neither hide an error nor amplify one."""
    values = [source]
    while len(values) <= length:
        name, kind = f"{prefix}{len(values)}", rng.choice(("Add", "Sub", "Mul", "skip"))
        if kind == "skip":
            graph.node.append(
                helper.make_node("Add", [values[-1], rng.choice(values[-4::2] or values)], [name])
            )
            graph.node.append(helper.make_node("Mul", [name, "half"], [f"{name}h"]))
            values += [f"{name}h"] * 2
        else:
            constant = rng.uniform(0.98, 1.02) if kind == "Mul" else rng.uniform(0, 0.1)
            graph.initializer.append(numpy_helper.from_array(np.array(constant, np.float32), f"{name}c"))
            graph.node.append(helper.make_node(kind, [values[-1], f"{name}c"], [name]))
            values.append(name)
    return values[-1]


def plant(fault: str, nodes: int, rng: random.Random, folder: Path) -> int:
    """Writes the case with filler before its last input and after its last output. Gives the place."""
    subject = read_case_folder(CASES / fault)
    assert isinstance(subject.model, OnnxModel)
    model = subject.model.proto
    graph, own = model.graph, [onnx.NodeProto.FromString(n.SerializeToString()) for n in model.graph.node]
    entry, result, place = graph.input[-1], graph.output[-1], rng.randrange(1, nodes)
    del graph.node[:]
    graph.initializer.append(numpy_helper.from_array(np.array(0.5, np.float32), "half"))

    graph.node.append(helper.make_node("Cast", ["source"], ["start_"], to=TensorProto.FLOAT))
    before = filler(graph, "start_", "before", place, rng)
    graph.node.append(helper.make_node("Cast", [before], [entry.name], to=entry.type.tensor_type.elem_type))
    graph.node.extend(own)
    graph.node.append(helper.make_node("Cast", [result.name], ["end_"], to=TensorProto.FLOAT))
    graph.value_info.append(result)
    entry.name, result.name = "source", filler(graph, "end_", "after", nodes - place, rng)
    result.type.tensor_type.elem_type = TensorProto.FLOAT
    write_case_folder(folder, model, [DataSet(data.inputs) for data in subject.data_sets])
    return place


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-k", default="", help="only the faults with this in their name")
    parser.add_argument("--nodes", type=int, nargs="+", default=[300], help="sizes of the filler")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="keeps the planted models and the results")
    args = parser.parse_args()
    print(
        "| fault | nodes | place | failure | reduced to | minimal | checks |\n|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for fault, nodes in ((fault, nodes) for fault in FAULTS if args.k in fault for nodes in args.nodes):
            folder = (args.out or Path(scratch)) / f"{fault}-{nodes}"
            place = plant(fault, nodes, random.Random(f"{fault} {args.seed}"), folder / "planted")
            words = [
                "triage",
                folder / "planted",
                "-c",
                "upstream-cpu",
                "--out",
                folder,
                "--blame-on",
                "none",
            ]
            with contextlib.redirect_stdout(io.StringIO()):
                cli.main([*map(str, words), "--timeout", "1200"])
            record = json.loads((folder / "triage.json").read_text())
            found = f"{', '.join(record['ops'])} ({len(record['nodes'])})"
            failure = f"{record['outcome']} at {record['stage']}, {record['status']}"
            cells = (
                fault,
                record["original_nodes"],
                place,
                failure,
                found,
                record["minimal"],
                record["checks"],
            )
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
