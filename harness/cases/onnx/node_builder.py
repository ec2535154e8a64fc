"""Fills the store of onnx's generated cases. `node_store` runs this as a process of its own."""

from __future__ import annotations

import random
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from harness.cases.onnx.node_store import Record, connect, is_built


def _rows() -> Iterator[tuple[str, str, bytes]]:
    import numpy as np
    from onnx.backend.test.case import model, node

    from harness.formats.onnx.graphs import runtime_inputs
    from harness.formats.onnx.values import serialize_value, to_data

    warnings.simplefilter("ignore")  # many cases overflow or divide by zero on purpose
    random.seed(0)
    np.random.seed(0)
    setattr(np, "empty", np.zeros)  # noqa: B010 (a few cases take uninitialised memory as an input)
    for case in (*node.collect_testcases(None), *model.collect_testcases()):
        if case.model is None or case.data_sets is None:
            continue
        declared = [*runtime_inputs(case.model.graph), *case.model.graph.output]
        values = [
            serialize_value(to_data(value), info)
            for inputs, outputs in case.data_sets
            for value, info in zip([*inputs, *outputs], declared, strict=True)
        ]
        yield (
            case.kind,
            case.name,
            Record(case.rtol, case.atol, case.model.SerializeToString(), values).pack(),
        )


def build(path: Path) -> None:
    with connect(path) as store:
        store.execute("BEGIN EXCLUSIVE")
        if not is_built(store):
            store.execute("CREATE TABLE cases (kind TEXT, name TEXT, record BLOB, PRIMARY KEY (kind, name))")
            store.executemany("INSERT INTO cases VALUES (?, ?, ?)", _rows())
        store.execute("COMMIT")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
