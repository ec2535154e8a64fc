"""The order in which single ops are drawn: all of an op's dtypes first, and then its other choices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from harness.cases.generated.dice import Dice, in_turn
from harness.cases.generated.onnx.recipes import RECIPES
from harness.core.facets import Facet
from harness.formats.onnx import schemas

# onnxruntime runs no older opset, and a fixed newest one keeps a seed's cases as they are when it gains more.
_OLDEST, _NEWEST = 7, 28
_DRAWS = 6  # in a case
_USUAL = ("float32",) * 5 + ("float16", "float64", "int64", "int32", "uint8", "int8", "bool")


class Bundle(NamedTuple):
    """One case: several draws of an op."""

    op: str
    opset: int
    plain: bool  # its draws go through the dtypes, on ordinary shapes
    draws: tuple[tuple[int, str], ...]  # the turn and the dtype of each


def ops() -> list[str]:
    return sorted(op for op in RECIPES if _opsets(op))


@cache
def _opsets(op: str) -> list[int]:
    """One for each version of the op, the newest first."""
    found = {max(schema.since_version, _OLDEST) for schema in schemas.versions(op)}
    return sorted(
        (opset for opset in found if opset <= _NEWEST and schemas.schema_at(op, opset)), reverse=True
    )


@cache
def _older_forms(op: str) -> list[int]:
    """The last opset of each set of attributes with one that the newest version lacks, such as `axes`."""
    last: dict[frozenset[str], int] = {}
    for opset in _opsets(op):
        schema = schemas.schema_at(op, opset)
        assert schema is not None
        last.setdefault(frozenset(schema.attributes), opset)
    newest = next(iter(last))
    return [opset for attributes, opset in last.items() if attributes - newest]


@cache
def dtypes_at(op: str, opset: int) -> list[str]:
    schema = schemas.schema_at(op, opset)
    assert schema is not None
    if op in ("If", "Loop", "Scan", "SequenceMap"):
        return [name for name in schemas.dtypes_of(schema.outputs[0]) if name != "string"]
    return schemas.dtypes_of(next(iter(schemas.typed_parameters(schema).values())))


def bundles(seed: int, among: Sequence[str], untried: Callable[[str, str], bool]) -> Iterator[Bundle]:
    """Without end. In each round every op gets a case before any gets a second, the least tried first."""

    def gaps(op: str) -> int:
        return sum(untried(op, Facet.DTYPE.of(name)) for name in dtypes_at(op, _opsets(op)[0]))

    for lap in itertools.count():
        order = sorted(Dice(seed, "ops", lap).shuffled(among), key=lambda op: not gaps(op))
        rows = [_round_of(op, seed, lap, partial(untried, op)) for op in order]
        yield from filter(None, itertools.chain.from_iterable(itertools.zip_longest(*rows)))


def _round_of(op: str, seed: int, lap: int, untried: Callable[[str], bool]) -> list[Bundle]:
    opsets = _opsets(op)
    schema, dtypes = schemas.schema_at(op, opsets[0]), dtypes_at(op, opsets[0])
    assert schema is not None
    plain = math.ceil(len(dtypes) / _DRAWS)
    choices = sum(max(len(schemas.choices(schema, name)), 2) for name in schema.attributes)
    varied = min(1 + math.ceil((choices + len(schema.inputs) - schema.min_input) / 5) + (len(opsets) > 3), 7)
    turns, found = itertools.count(lap * (len(dtypes) + varied * _DRAWS)), []
    for number in range(plain):
        places = range(lap * len(dtypes), (lap + 1) * len(dtypes))[number::plain]
        names = [in_turn(dtypes, n, (seed, op), lambda name: untried(Facet.DTYPE.of(name))) for n in places]
        found.append(Bundle(op, opsets[0], True, tuple((next(turns), name) for name in names)))
    dice, forms = Dice(seed, op, lap), _older_forms(op)
    # Every other one is of the newest version, which has all the attributes.
    versions = [
        in_turn(opsets, n // 2, (seed, op, "opset"), forms.__contains__) if n % 2 else opsets[0]
        for n in range(lap * varied, (lap + 1) * varied)
    ]
    for opset in [*versions, *(form for form in forms if form not in versions)]:
        allowed = dtypes_at(op, opset)
        usual = [name for name in _USUAL if name in allowed] or allowed
        found.append(
            Bundle(op, opset, False, tuple((next(turns), dice.one_of(usual)) for _ in range(_DRAWS)))
        )
    return found
