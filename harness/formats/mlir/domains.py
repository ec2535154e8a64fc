"""The domain of an op in torch-onnx MLIR, which leaves it out, and often its opset too."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Set
from typing import Any

import onnx

_MICROSOFT, _CLASSICAL = "com.microsoft", "ai.onnx.ml"
_CLASSICAL_OPSET = 3  # the last before tree ensembles were deprecated


def find_domain(
    op: str, attributes: Set[str], versions: dict[str, int]
) -> tuple[str, onnx.defs.OpSchema | None]:
    """Also gives the op's schema, if onnx has one. A domain that `versions` lacks is added to it."""
    for domain in sorted(versions):
        if onnx.defs.has(op, versions[domain], domain):
            schema = onnx.defs.get_schema(op, versions[domain], domain)
            if attributes <= schema.attributes.keys() or not _is_microsofts(op, attributes):
                return domain, schema
    opset = versions.get("", 0)
    if any(s.since_version <= opset for s in _onnxruntime_schemas("", op)) and not onnx.defs.has(op, opset):
        return "", None  # an experimental op, or one that onnxruntime had before the standard did
    if _CLASSICAL not in versions and onnx.defs.has(op, _CLASSICAL):
        versions[_CLASSICAL] = next(
            v for v in itertools.count(_CLASSICAL_OPSET) if onnx.defs.has(op, v, _CLASSICAL)
        )
        return _CLASSICAL, onnx.defs.get_schema(op, versions[_CLASSICAL], _CLASSICAL)
    if _is_microsofts(op, attributes):
        versions.setdefault(_MICROSOFT, 1)
        return _MICROSOFT, None
    custom = (
        domain for domain in versions if domain not in ("", _MICROSOFT) and not domain.startswith("ai.onnx")
    )
    return next(custom, _MICROSOFT if _MICROSOFT in versions else ""), None


def _is_microsofts(op: str, attributes: Set[str]) -> bool:
    return any(attributes <= schema.attributes.keys() for schema in _onnxruntime_schemas(_MICROSOFT, op))


@functools.cache
def _onnxruntime_schemas(domain: str, op: str) -> list[Any]:
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    return [schema for schema in get_all_operator_schema() if (schema.domain, schema.name) == (domain, op)]
