"""The constants that a module's text leaves out: elided ones, and parameters in archives."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.core.dtypes import BY_MLIR_NAME, DType
from harness.core.errors import LoadError
from harness.core.schema import suggest
from harness.core.specimen import MAX_RANK
from harness.core.text import count, one_line
from harness.formats.mlir.iree_runtime import parameter_indices

Archives = Sequence[tuple[str, Path]]

MOST_MADE_UP = 1 << 30  # bytes
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_LEFT_OUT = re.compile(
    rf"(?:dense_resource<(?P<resource>{_STRING}|[^>\s]+)>"
    rf"|#(?:stream|flow)\.parameter\.named<(?:(?P<scope>{_STRING})::)?(?P<key>{_STRING})[^>]*>)"
    r"\s*:\s*(?P<type>tensor<(?:\d+x)*(?:complex<\w+>|\w+)>|![\w.$]+)"
)
_BLOB = re.compile(rf'({_STRING}|[\w.$-]+)\s*:\s*"0x[0-9A-Fa-f]*"')


class _Place(NamedTuple):
    match: re.Match[str]
    shape: tuple[int, ...]
    dtype: DType


class Seeded(NamedTuple):
    text: str
    remarks: list[str]
    problem: str = ""  # why the values cannot be made up


def with_seeded_values(text: str, seed: int, *, parameters_too: bool) -> Seeded:
    """Fills in the elided constants, and with `parameters_too` the parameters. Lines keep their numbers."""
    present = {match[1] for match in _BLOB.finditer(text.partition("{-#")[2])}
    places = [
        place
        for place in _places(text)
        if (place.match["resource"] not in present if place.match["resource"] else parameters_too)
    ]
    if sum(math.prod(place.shape) * place.dtype.numpy.itemsize for place in places) > MOST_MADE_UP:
        return Seeded(text, [], f"its missing constants are over the limit of {MOST_MADE_UP >> 30} GiB")
    for match, shape, dtype in places:
        if dtype.name == "int64" and len(shape) < 2 and math.prod(shape) <= MAX_RANK:
            name = match["resource"] or match["key"]
            return Seeded(text, [], f"the constant {name} is left out, and may be a shape or a list of axes")
    values = (_drawn(place, seed, number) for number, place in enumerate(places))
    elided = sum(bool(place.match["resource"]) for place in places)
    made_up = {
        count(elided, "elided constant"): elided,
        f"{count(len(places) - elided, 'parameter')} with no archive (--parameters)": len(places) - elided,
    }
    remarks = [f"seeded values stand in for {what}" for what, number in made_up.items() if number]
    return Seeded(_filled(text, places, values), remarks)


def has_parameters(text: str) -> bool:
    return ".parameter.named<" in text


def check_parameters(text: str, archives: Archives) -> None:
    """Raises LoadError unless the archives hold each parameter, at its size."""
    for _ in _entries(text, archives):
        pass


def with_parameters(text: str, archives: Archives) -> str:
    """The parameters as constants, for what cannot load archives."""
    if not archives:
        return text
    found = list(_entries(text, archives))
    return _filled(text, [place for place, _ in found], (_stored(*pair) for pair in found))


def dense_literal(array: np.ndarray) -> str:
    """The `dense<...>` attribute with these elements, without its type."""
    if not array.size:
        return "dense<>"
    if array.dtype == np.bool_:  # whose bytes differ between versions of MLIR
        return f"dense<{str(array.tolist()).lower()}>"
    return f'dense<"0x{array.tobytes().hex()}">'


def _places(text: str) -> Iterator[_Place]:
    aliases = dict(re.findall(r"(?m)^(![\w.$]+)\s*=\s*(tensor<.*>)", text))
    for match in _LEFT_OUT.finditer(text):
        written = re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", aliases.get(match["type"]) or match["type"])
        in_comment = text[text.rfind("\n", 0, match.start()) + 1 : match.start()].lstrip().startswith("//")
        if written and written[2] in BY_MLIR_NAME and not in_comment:
            yield _Place(match, tuple(map(int, written[1].split("x")[:-1])), BY_MLIR_NAME[written[2]])


def _filled(text: str, places: Sequence[_Place], values: Iterator[np.ndarray]) -> str:
    pieces, end = [], 0
    for (match, _, _), value in zip(places, values, strict=True):
        lines = "\n" * match[0].count("\n")
        pieces += [text[end : match.start()], dense_literal(value), f"{lines} : {match['type']}"]
        end = match.end()
    return "".join([*pieces, text[end:]])


def _drawn(place: _Place, seed: int, number: int) -> np.ndarray:
    """Values that keep a network's numbers in range. A constant that is named twice gets the same ones."""
    match, shape, dtype = place
    name = match["resource"] or f"{match['scope']}{match['key']}"
    rng = np.random.default_rng([seed, number if name == "__elided__" else zlib.crc32(name.encode())])
    if dtype.kind not in ("float", "complex"):  # wide integers may be indices
        low, high = dtype.limits if dtype.bits <= 8 else (0, 1)
        return np.asarray(rng.integers(low, high + 1, shape)).astype(dtype.numpy)
    if sum(size > 1 for size in shape) < 2:  # may be a variance or a scale
        return np.asarray(rng.uniform(0.5, 1.5, shape)).astype(dtype.numpy)
    fan_in = max(shape) if len(shape) == 2 else math.prod(shape) / max(shape[0], shape[-1])
    return (rng.standard_normal(shape, np.float32) / math.sqrt(fan_in or 1)).astype(dtype.numpy)


def _entries(text: str, archives: Archives) -> Iterator[tuple[_Place, Any]]:
    files = ", ".join(str(path) for _, path in archives)
    try:
        indices = {scope: dict(index.items()) for scope, index in parameter_indices(archives).items()}
    except (RuntimeError, ValueError, IndexError) as error:
        raise LoadError(f"{files}: cannot be read as parameters: {one_line(str(error), 300)}") from None
    for place in (place for place in _places(text) if place.match["key"]):
        scope, key = (place.match["scope"] or "").strip('"'), place.match["key"].strip('"')
        if scope not in indices:
            raise LoadError(f"{files}: none is for the scope '{scope}'; give --parameters {scope}=FILE")
        if key not in indices[scope]:
            raise LoadError(f"{files}: has no parameter '{key}'{suggest(key, indices[scope])}")
        entry, needed = indices[scope][key], math.ceil(math.prod(place.shape) * _bits(place.dtype) / 8)
        if entry.length != needed:
            problem = f"has {entry.length} bytes, and {place.match['type']} has {needed}"
            raise LoadError(f"{files}: the parameter '{key}' {problem}")
        yield place, entry


def scopes_in(text: str) -> list[str]:
    named = (place.match for place in _places(text) if place.match["key"])
    return list(dict.fromkeys((match["scope"] or "").strip('"') for match in named))


def _bits(dtype: DType) -> int:
    return 8 if dtype.kind == "bool" else dtype.bits


def _stored(place: _Place, entry: Any) -> np.ndarray:
    content = entry.splat_pattern if entry.is_splat else entry.file_view
    raw, bits = np.resize(np.frombuffer(content, np.uint8), entry.length), _bits(place.dtype)
    if bits < 8:  # packed in the archive, and a byte each in an attribute
        fields = np.unpackbits(raw, bitorder="little")[: math.prod(place.shape) * bits].reshape(-1, bits)
        raw = np.packbits(fields, axis=1, bitorder="little")
    return raw.view(place.dtype.numpy).reshape(place.shape)
