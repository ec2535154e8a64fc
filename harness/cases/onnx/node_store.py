"""The cases that onnx builds in code, which takes seconds, kept on disk for each onnx and numpy version.

Run as a program, this module builds them.
"""

from __future__ import annotations

import functools
import importlib.metadata
import json
import zlib
from collections import defaultdict

import msgspec

from harness.core.store import Store

FORMAT_VERSION = 2
_INDEX = "index"


class Record(msgspec.Struct, frozen=True):
    rtol: float
    atol: float
    model: bytes
    values: list[bytes]  # each data set's serialised inputs, then its outputs


def names(group: str) -> list[str]:
    return sorted(json.loads(_read(_INDEX))[group])


def record(group: str, name: str) -> Record:
    return msgspec.msgpack.decode(_read(_key(group, name)), type=Record)


def _key(group: str, name: str) -> str:
    """A case's key in the store. The checksum separates names that differ only in letter case."""
    return f"{group}.{name}.{zlib.crc32(name.encode()):08x}"


@functools.cache
def _store_name() -> str:
    onnx, numpy = (importlib.metadata.version(package) for package in ("onnx", "numpy"))
    return f"onnx-cases/onnx-{onnx}-numpy-{numpy}-v{FORMAT_VERSION}"


def _read(key: str) -> bytes:
    return Store(_store_name()).written_by([key], __name__, "building the onnx package's test cases")[0]


def _build() -> None:
    """Builds and stores onnx's cases.

    They depend on global random and hash state, so this has a process of its own.
    """
    import random
    import warnings

    import numpy as np
    from onnx.backend.test.case import model, node

    from harness.formats.onnx.graphs import runtime_inputs
    from harness.formats.onnx.values import serialize_value, to_data

    warnings.simplefilter("ignore")  # many cases overflow or divide by zero on purpose
    random.seed(0)
    np.random.seed(0)
    setattr(np, "empty", np.zeros)  # noqa: B010 (a few cases take uninitialised memory as an input)
    store, index = Store(_store_name()), defaultdict(list)
    for case in (*node.collect_testcases(None), *model.collect_testcases()):
        if case.model is None or case.data_sets is None:
            continue
        declared = [*runtime_inputs(case.model.graph), *case.model.graph.output]
        values = [
            serialize_value(to_data(value), info)
            for inputs, outputs in case.data_sets
            for value, info in zip([*inputs, *outputs], declared, strict=True)
        ]
        built = Record(float(case.rtol), float(case.atol), case.model.SerializeToString(), values)
        store.write(_key(case.kind, case.name), msgspec.msgpack.encode(built))
        index[case.kind].append(case.name)
    store.write(_INDEX, json.dumps(index).encode())


if __name__ == "__main__":
    _build()
