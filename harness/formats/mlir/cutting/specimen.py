"""An MLIR module with one set of inputs, as triage cuts it down."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from iree.compiler import ir

from harness.core.case import Case, Data, DataSet
from harness.core.compare import compare
from harness.core.errors import Declined
from harness.core.graph import Graph
from harness.core.isolation import ChildLost
from harness.core.specimen import SMALL_CONSTANT, Crop, Shape, Specimen
from harness.formats.mlir import editing, plain
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.cutting import bodies, sizes
from harness.formats.mlir.cutting.program import Program, is_weight, name_of
from harness.formats.mlir.handles import InMemoryMlirCase
from harness.formats.mlir.model import MlirModel
from harness.formats.mlir.references import LOOPS, VMVX, InvalidInputs, Paths
from harness.formats.mlir.signature import entry_names, signature_of

Values = Mapping[str, np.ndarray]


def mlir_specimen(
    model: MlirModel, inputs: Sequence[Data], expected: Sequence[Data] | None
) -> Specimen | None:
    """None for a module in a dialect that the bindings lack, or whose entry function has branches."""
    try:
        module = editing.parse_text(model.whole_text())
    except ir.MLIRError:
        return None
    entry = signature_of(module, model.entry).entry
    function = editing.functions(module).get(entry)
    if function is None or len(function.regions[0].blocks) != 1:
        return None
    plain.without_abi(function)
    program = Program(module, entry).name_new_ops()
    complete = len(inputs) == len(program.arguments)
    given = dict(zip(program.arguments, map(np.asarray, inputs), strict=True)) if complete else None
    specimen = MlirSpecimen(program, given, _Engines(), expected)
    specimen.distrust_dissenters()
    return specimen


class _Engines:
    """The paths that give the values of cut edges, for all specimens of one search."""

    def __init__(self) -> None:
        self.usable = [LOOPS, VMVX]
        self.dissenting: list[str] = []  # did not give the outputs that the model as given should have

    def run(self, program: Program, inputs: Values) -> tuple[str, list[Data]] | None:
        paths = Paths(MlirModel(program.text(located=False), program.entry), program.signature)
        for engine in sorted(self.usable, key=self.dissenting.__contains__):
            try:
                return engine, paths.any_values(engine, [inputs[name] for name in program.arguments])
            except InvalidInputs:
                break
            except ChildLost as lost:
                if "--timeout" in str(lost):  # each cut would wait as long
                    self.usable.remove(engine)
            except (Declined, RuntimeError):
                pass
        return None


class MlirSpecimen(Specimen):
    def __init__(
        self,
        program: Program,
        inputs: Values | None,
        engines: _Engines,
        expected: Sequence[Data] | None = None,
    ) -> None:
        """With no `inputs` it can only be compiled. With no `expected`, a check asks the references."""
        self._program, self._inputs, self._engines, self._expected = program, inputs, engines, expected
        self._known = dict(inputs or {})

    @cached_property
    def graph(self) -> Graph:
        return self._program.graph()

    @property
    def runnable(self) -> bool:
        return self._inputs is not None

    @cached_property
    def _text(self) -> str:
        return self._program.text(located=False)

    def _arguments(self) -> list[Data]:
        return [self._known[name] for name in self._program.arguments] if self.runnable else []

    def key(self) -> str:
        digest = hashlib.sha256(f"{self._program.entry} {self._text}".encode())
        for array in map(np.asarray, self._arguments()):
            digest.update(str(array.shape).encode() + array.tobytes())
        return digest.hexdigest()

    def case(self) -> Case:
        model = MlirModel(self._program.text(located=True), self._program.entry)
        data_sets = [DataSet(self._arguments(), self._expected)] if self.runnable else []
        return InMemoryMlirCase(id="candidate", model=model, data_sets=data_sets)

    def save(self, folder: Path) -> None:
        model = MlirModel(self._program.text(located=self._program.names_its_ops()), self._program.entry)
        expected = self._expected if self._expected is not None else self._answer[1]
        model.save(folder, [DataSet(self._arguments(), expected)] if self.runnable else [])

    @cached_property
    def _answer(self) -> tuple[str, list[Data] | None]:
        """The first reference that can be trusted with it, and its outputs."""
        for reference in self._paths().references(self.ops()) if self.runnable else ():
            if reference.engine in self._engines.usable and reference.engine not in self._engines.dissenting:
                with suppress(Exception):
                    return reference.name, list(reference.run(self._arguments()))
        return "", None

    def _paths(self) -> Paths:
        return Paths(MlirModel(self._text, self._program.entry), self._program.signature)

    def distrust_dissenters(self) -> None:
        """Up to the first path that gives the expected outputs. The failing config may be one before it."""
        while self._expected is not None and (outputs := self._answer[1]) is not None:
            if compare(outputs, self._expected, None).ok:
                break
            self._engines.dissenting.append(LOOPS if self._answer[0].startswith(LOOPS) else VMVX)
            del self._answer

    def reference(self) -> str:
        return self._answer[0] if self._expected is None else ""

    def opinions(self) -> dict[str, list[Data]]:
        """VMVX has too much in common with the other IREE targets for its agreeing with one to count."""
        loops = self._paths().references(self.ops())[0]
        with suppress(Exception):
            return {loops.name: list(loops.run(self._arguments()))} if self.runnable else {}
        return {}

    def ops(self) -> list[str]:
        return editing.op_names(self._program.module)

    def describe(self, value: str) -> str:
        found = self._program.values().get(value)
        return "" if found is None else str(found.type)

    def node_named(self, name: str) -> str | None:
        """A name that several ops have as their location points to none of them."""
        located = {name_of(op) for op in self._program.ops if f'"{name}"' in str(op.location)}
        nodes = located & self.graph.nodes.keys()
        return super().node_named(name) or (nodes.pop() if len(nodes) == 1 else None)

    def _values(self, names: Collection[str]) -> Values | None:
        """What the reference computes for these values."""
        if self._inputs is None:
            return None
        if missing := [name for name in names if name not in self._known]:
            program = self._program.copy()
            named = program.values()
            program.give([named[name] for name in missing])
            if (found := self._engines.run(program.prune(program.effects()), self._inputs)) is None:
                return None
            self._known |= zip(missing, map(np.asarray, found[1]), strict=True)
        return {name: self._known[name] for name in names}

    def _derived(self, program: Program | None, sources: Mapping[str, str] | None = None) -> Specimen | None:
        """Each argument of `program` is the value of its name here, or the one that `sources` names."""
        if program is None or not program.is_valid():
            return None
        origins = {name: (sources or {}).get(name, name) for name in program.arguments}
        values = self._values(set(origins.values()))
        inputs = None if values is None else {name: values[origin] for name, origin in origins.items()}
        return MlirSpecimen(program, inputs, self._engines)

    def cut(
        self, keep: Sequence[str], outputs: Sequence[str], refed: Collection[str] = ()
    ) -> Specimen | None:
        program, kept = self._program.copy(), set(keep)
        named, sources = program.values(), {}
        for name in dict.fromkeys(value for node in keep for value in self.graph.nodes[node].reads):
            if name in refed or self.graph.producer.get(name, keep[0]) not in kept:
                argument = f"{name}.given" if name in refed else name
                while name in refed and argument in named:
                    argument += "+"
                program.feed(argument, named[name])
                sources[argument] = name
        program.give([named[name] for name in outputs])
        return self._derived(program.prune(kept), sources)

    def opened(self) -> Iterator[tuple[str, Specimen | None]]:
        for label, program in bodies.opened(self._program):
            yield label, self._derived(program)
        for name in entry_names(self._program.module):  # the compiler fails on all public functions alike
            other = Program(self._program.copy().module, name)
            if name != self._program.entry and len(other.function.regions[0].blocks) == 1:
                other.prune(other.effects())
                yield f"the function {name}", MlirSpecimen(other, None, self._engines)

    def inner_nodes(self) -> list[str]:
        return list(bodies.removable(self._program))

    def without_inner(self, names: Collection[str]) -> Specimen | None:
        return self._derived(bodies.thinned(self._program.copy(), names))

    def frozen(self) -> Specimen | None:
        dynamic = [
            name for name, value in self._program.values().items() if None in sizes.declared_shape(value)
        ]
        if not dynamic or (values := self._values(dynamic)) is None:
            return None
        sizes.freeze(program := self._program.copy(), {name: array.shape for name, array in values.items()})
        return self._derived(program)

    def _weights(self) -> dict[str, Shape]:
        ops = (op for op in self._program.ops if is_weight(op) and not sizes.is_splat(op))
        declared = {name_of(op): value_type(str(op.result.type)) for op in ops}
        return {name: tuple(size or 0 for size in each.shape) for name, each in declared.items() if each}

    def weights_as_inputs(self) -> Specimen | None:
        large = [name for name, shape in self._weights().items() if math.prod(shape) > SMALL_CONSTANT]
        program = self._program.copy()
        named = program.values()
        for name in large:
            program.feed(name, named[name])
        return self._derived(program.prune(program.effects())) if large else None

    def shapes(self) -> dict[str, Shape]:
        arguments = zip(self._program.arguments, self._program.block.arguments, strict=True)
        declared = {
            name: tuple(size or 1 for size in sizes.declared_shape(value)) for name, value in arguments
        }
        given = {name: array.shape for name, array in (self._inputs or {}).items()}
        return {name: shape for name, shape in (declared | given | self._weights()).items() if shape}

    def cropped(self, crop: Crop) -> Specimen | None:
        old = self.shapes()
        changed = [name for name in self._weights() if name in old and crop.shapes[name] != old[name]]
        values = self._values([*self._program.arguments, *changed]) or {}
        arrays = {name: x[crop.window(name, x.shape)].copy() if x.ndim else x for name, x in values.items()}
        program = self._program.copy()
        sizes.resize(program, crop.sizes(old), crop.shapes, {n: arrays[n] for n in changed if n in arrays})
        if not program.is_valid():
            return None
        inputs = {name: arrays[name] for name in program.arguments} if values else None
        smaller = MlirSpecimen(program, inputs, self._engines)
        if not any(
            word in self._text for word in ("?", "!torch.", "extract", "gather", "scatter", "reshape")
        ):
            return smaller
        # The verifier cannot tell whether these sizes and indices are valid.
        return smaller if inputs is not None and self._engines.run(program, inputs) else None
