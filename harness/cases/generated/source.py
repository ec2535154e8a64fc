"""The source `generated`. A case is its seed and its number, and is drawn when a worker loads it."""

from __future__ import annotations

import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.cases.generated.dice import Dice
from harness.core.case import Case, DataSet, Subject
from harness.core.errors import SkipCase, UsageError
from harness.core.facets import COVERAGE_FILE
from harness.core.files import read_text
from harness.core.schema import choose
from harness.core.source import Source
from harness.formats.onnx.handles import OnnxCase
from harness.formats.onnx.model import OnnxModel
from harness.formats.torch.handles import TorchCase

if TYPE_CHECKING:
    from harness.cases.generated.onnx.graph import Graph, Value
    from harness.cases.generated.onnx.schedule import Bundle

KINDS = ("op", "graph", "torch")
MOST_CASES = 1_000_000
# The kinds of 32 cases in a row. Single ops get through their first round within 1,500 cases.
_MIX = ("op", "graph") * 12 + ("op",) * 7 + ("torch",)
_DYNAMIC_SHARE = 0.25


@dataclass(frozen=True)
class _Keys:
    count: int = 200


def generated_source(source: Source) -> list[Case]:
    """Takes the settings `count`, `kind`, `op` and `aim`, which `harness fuzz` makes of its options."""
    from harness.cases.generated.onnx import schedule

    settings, seed = source.options.settings, source.options.seed
    count = settings.get("count", str(source.keys(_Keys).count))
    if not (count.isdecimal() and 0 < int(count) <= MOST_CASES):
        raise UsageError(f"the count of generated cases must be from 1 to {MOST_CASES:,}, not '{count}'")
    ops = tuple(choose(op, schedule.ops(), "op to generate") for op in _words(settings, "op"))
    kinds = [choose(kind, KINDS, "kind of case") for kind in _words(settings, "kind")]
    kinds = kinds or (["op", "graph"] if ops else list(KINDS))
    tried = _tried(Path(settings["aim"])) if "aim" in settings else None
    bundles = schedule.bundles(seed, ops or schedule.ops(), lambda op, facet: _is_new(_of(tried, op), facet))

    def cases() -> Iterator[Case]:
        seen: Counter[str] = Counter()
        for number, kind in enumerate(itertools.cycle(kind for kind in _MIX if kind in kinds)):
            seen[kind] += 1
            id = f"{source.suite}/{seed}/{number}_"
            if kind == "op":
                bundle = next(bundles)
                yield OpCase(id=id + bundle.op, seed=seed, bundle=bundle, tried=_of(tried, bundle.op))
            elif kind == "graph":
                yield GraphCase(id=id + kind, seed=seed, number=seen[kind], ops=ops)
            else:
                yield ChainCase(id=id + kind, seed=seed, number=seen[kind])

    return list(itertools.islice(cases(), int(count)))


def _words(settings: Mapping[str, str], key: str) -> list[str]:
    return settings.get(key, "").replace(",", " ").split()


def _tried(run: Path) -> dict[str, tuple[str, ...]]:
    """By op, the facets that have a case in a report."""
    path = run / COVERAGE_FILE if run.is_dir() else run
    rows = csv.DictReader(io.StringIO(read_text(path)))
    if not {"op", "facet", "value", "cases"} <= set(rows.fieldnames or ()):
        raise UsageError(f"{path}: not a report's {COVERAGE_FILE}, which has op, facet, value and cases")
    found: dict[str, set[str]] = {}
    for row in rows:
        if row["cases"] != "0":
            found.setdefault(row["op"], set()).add(f"{row['facet']}:{row['value']}")
    return {op: tuple(sorted(facets)) for op, facets in found.items()}


def _of(tried: Mapping[str, tuple[str, ...]] | None, op: str) -> tuple[str, ...] | None:
    return None if tried is None else tried.get(op, ())


def _is_new(tried: tuple[str, ...] | None, facet: str) -> bool:
    """With no report to go by, all is new but float32 and flags that are off, which every suite has."""
    return facet not in tried if tried is not None else not facet.endswith((":float32", "=0"))


@dataclass(frozen=True, kw_only=True)
class _DrawnCase(OnnxCase):
    drawn = True

    seed: int

    def imports(self) -> tuple[str, ...]:
        return (
            *super().imports(),
            "harness.cases.generated.onnx.compose",
            "onnx.reference.ops",
            "onnxruntime",
        )

    def has_variant(self, variant: str) -> bool:
        return False

    def _subject(self, graph: Graph, outputs: list[Value], enough: Callable[[list[Any]], bool]) -> Subject:
        if not enough(graph.nodes):
            reasons = Counter[str]()
            for (_, reason), times in graph.rejections.items():
                reasons[reason] += times
            raise SkipCase(f"dropped: {max(reasons, key=reasons.__getitem__, default='no op fits')}")
        model, inputs = graph.finish(outputs, dynamic=Dice(graph.dice.seed).chance(_DYNAMIC_SHARE))
        return Subject(OnnxModel(model), [DataSet(inputs)])


@dataclass(frozen=True, kw_only=True)
class OpCase(_DrawnCase):
    bundle: Bundle
    tried: tuple[str, ...] | None

    def read(self) -> Subject:
        from harness.cases.generated.onnx.compose import single_op

        return self._subject(*single_op(self.bundle, self.seed, partial(_is_new, self.tried)), bool)


@dataclass(frozen=True, kw_only=True)
class GraphCase(_DrawnCase):
    number: int
    ops: tuple[str, ...]

    def read(self) -> Subject:
        from harness.cases.generated.onnx import compose, schedule

        graph, outputs = compose.many_ops(self.seed, self.number, self.ops or schedule.ops())
        return self._subject(graph, outputs, lambda nodes: len(nodes) > 1)


@dataclass(frozen=True, kw_only=True)
class ChainCase(TorchCase):
    drawn = True

    seed: int
    number: int

    def imports(self) -> tuple[str, ...]:
        database = "torch.testing._internal.common_methods_invocations"
        return (*super().imports(), "harness.cases.generated.torch_chains", database)

    def read(self) -> Subject:
        from harness.cases.generated.torch_chains import chain

        return chain(self.seed, self.number)
