"""The cases that come with the installed onnx package."""

from __future__ import annotations

import importlib.util
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cases.onnx import node_store
from harness.core.case import Case, DataSet, Subject, Tolerance
from harness.core.errors import UsageError
from harness.core.source import Source
from harness.formats.onnx.handles import OnnxCase, OnnxFolderCase
from harness.formats.onnx.model import OnnxModel

if TYPE_CHECKING:
    import onnx

_USUAL = Tolerance(rtol=1e-3, atol=1e-7)  # what onnx's runner applies where a case states nothing
_GROUPS = ("simple", "pytorch-converted", "pytorch-operator")


def node_source(source: Source) -> list[Case]:
    source.no_keys()
    return [
        GeneratedCase(id=f"{source.suite}/{name}", group="node", name=name, options=source.options)
        for name in node_store.names("node")
    ]


def package_source(source: Source) -> list[Case]:
    """The model cases: those generated, those in folders, and the light forms of well-known networks."""
    source.no_keys()
    data, suite, options = _data_folder(), source.suite, source.options
    generated = node_store.names("simple")
    cases: list[Case] = [
        GeneratedCase(id=f"{suite}/simple/{name}", group="simple", name=name, options=options)
        for name in generated
    ]
    for group in _GROUPS:
        for model in sorted((data / group).glob("*/model.onnx")):
            if group != "simple" or model.parent.name not in generated:
                case_id = f"{suite}/{group}/{model.parent.name}"
                cases.append(ShippedCase(id=case_id, path=model.parent, options=options))
    for model in sorted((data / "light").glob("light_*.onnx")):
        cases.append(LightCase(id=f"{suite}/light/{model.stem}", path=model, options=options))
    return cases


def _data_folder() -> Path:
    spec = importlib.util.find_spec("onnx")
    if spec is None or spec.origin is None:
        raise UsageError("the onnx package is not installed; run `pip install onnx`")
    return Path(spec.origin).parent / "backend" / "test" / "data"


@dataclass(frozen=True, kw_only=True)
class GeneratedCase(OnnxCase):
    """A case that onnx builds in code."""

    group: str
    name: str

    def has_variant(self, variant: str) -> bool:
        from harness.formats.onnx.variants import applies

        return applies(_stored_model(self.group, self.name), variant)

    def read(self) -> Subject:
        import onnx

        from harness.formats.onnx.graphs import runtime_inputs
        from harness.formats.onnx.values import parse_value

        record = node_store.record(self.group, self.name)
        model = onnx.ModelProto.FromString(record.model)
        inputs = runtime_inputs(model.graph)
        declared = [*inputs, *model.graph.output]
        data_sets = []
        for start in range(0, len(record.values), len(declared)):
            pairs = zip(record.values[start : start + len(declared)], declared, strict=True)
            values = [parse_value(raw, info.type, self.id)[1] for raw, info in pairs]
            data_sets.append(DataSet(values[: len(inputs)], values[len(inputs) :]))
        return Subject(OnnxModel(model), data_sets, tolerance=_own_tolerance(model, record.rtol, record.atol))


@lru_cache(maxsize=4096)
def _stored_model(group: str, name: str) -> onnx.ModelProto:
    import onnx

    return onnx.ModelProto.FromString(node_store.record(group, name).model)


def _own_tolerance(model: onnx.ModelProto, rtol: float, atol: float) -> Tolerance:
    """A case's tolerance as onnx's runner applies it: bfloat16 gets two units in the last place."""
    from onnx import TensorProto

    outputs = {value.type.tensor_type.elem_type for value in model.graph.output}
    floats = outputs & {TensorProto.BFLOAT16, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
    # Rounding is all that a cast does, so there the allowance would pass a truncation.
    only_casts = all(node.op_type in ("Cast", "CastLike") for node in model.graph.node)
    if floats == {TensorProto.BFLOAT16} and not only_casts and rtol == _USUAL.rtol:
        rtol = 2**-6
    return Tolerance(rtol, atol)


class ShippedCase(OnnxFolderCase):
    def read(self) -> Subject:
        stored = super().read()
        return Subject(stored.model, stored.data_sets, tolerance=_USUAL)


@dataclass(frozen=True, kw_only=True)
class LightCase(OnnxCase):
    """A network whose weights are all one value. Its input is the ramp on which onnx took the outputs."""

    path: Path

    def read(self) -> Subject:
        import numpy as np

        from harness.formats.onnx.graphs import declared_shape, runtime_inputs
        from harness.formats.onnx.reading import read_bytes, read_model
        from harness.formats.onnx.values import parse_value

        model = read_model(self.path)
        inputs, outputs = [], []
        for value in runtime_inputs(model.graph):
            shape = [dim if isinstance(dim, int) else 1 for dim in declared_shape(value.type) or ()]
            size = int(np.prod(shape))
            inputs.append((np.arange(size).reshape(shape) / size).astype(np.float32))
        for index, value in enumerate(model.graph.output):
            file = self.path.with_name(f"{self.path.stem}_output_{index}.pb")
            outputs.append(parse_value(read_bytes(file), value.type, str(file))[1])
        return Subject(OnnxModel(model, self.path), [DataSet(inputs, outputs)], tolerance=self._tolerance())

    def _tolerance(self) -> Tolerance:
        file = self.path.parents[1] / "real" / self.path.stem.replace("light_", "test_", 1) / "data.json"
        stated = json.loads(file.read_bytes()) if file.is_file() else {}
        return Tolerance(stated.get("rtol", _USUAL.rtol), stated.get("atol", _USUAL.atol))
