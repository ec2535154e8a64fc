"""The manifest: a TOML file with a `[models.NAME]` table for each model. docs/models.md lists the keys."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from harness.core.errors import UsageError
from harness.core.schema import Table, check_keys, choose, read_toml, validate, versioned

FORMAT_VERSION = 1
ROUTES = ("export", "export-dynamic", "onnx", "onnx-dynamic", "export-decode", "onnx-decode")
SIXTEEN_BITS = ("float16", "bfloat16")
PRECISIONS = ("float32", *SIXTEEN_BITS, "int8", "int4")
DTYPES = ("float32", "int64", "int32", "bool")
_TORCH_KEYS = ("routes", "architecture", "config", "rename")
_FILLS = ("range", "value", "mask")

_Positive = Annotated[int, Meta(gt=0)]
# Not a tuple of two, which makes msgspec 0.23 crash in a union with a bounded number.
_Pair = Annotated[tuple[_Positive, ...], Meta(min_length=2, max_length=2)]
_Shape = Annotated[tuple[_Positive | str, ...], Meta(description="a list of sizes and names of sizes")]
_Range = Annotated[tuple[int | float, int | float], Meta(description="[low, high] with low below high")]
_Sizes = Annotated[
    dict[str, _Positive | _Pair],
    Meta(description="a table with a whole number above 0, or a list of two, for each size"),
]


@dataclass(frozen=True)
class InputSpec:
    """How to generate an input. With no `range`, `value` or `mask`, its values are standard normal."""

    shape: _Shape | None = None  # an ONNX file declares its own shapes and dtypes
    dtype: str = ""
    range: _Range | None = None  # uniform; the upper end is excluded
    value: Any = None  # a number, nested lists of them, or the name of a size
    mask: bool = False  # ones and then padding, along the last axis


@dataclass(frozen=True, kw_only=True)
class Entry:
    name: str
    hub: str = ""
    revision: str = ""
    file: str = ""
    extra_files: tuple[str, ...] = ()
    path: Path | None = None
    url: str = ""
    sha256: str = ""
    megabytes: float = 0  # of the weights, to plan a sweep before they are fetched
    routes: tuple[str, ...] = ()  # empty for all but a transformers model
    precisions: tuple[str, ...] = ("float32",)
    architecture: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    rename: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # in the first and the second data set
    inputs: dict[str, InputSpec] = field(default_factory=dict)
    deterministic: str = ""  # why its random ops have no effect on these inputs


@dataclass(frozen=True)
class _Manifest:
    models: Table = field(default_factory=dict)


# An entry as it is written. The other keys are read just as `Entry` has them.
@dataclass(frozen=True, kw_only=True)
class _Written(Entry):
    name: str = field(default="", init=False)
    path: str = ""  # type: ignore[assignment]
    megabytes: Annotated[float, Meta(ge=0, lt=1e9, description="a number, 0 or more")] = 0
    sizes: _Sizes = field(default_factory=dict)  # type: ignore[assignment]
    inputs: Table = field(default_factory=dict)


def read_manifest(file: Path) -> list[Entry]:
    models = validate(versioned(read_toml(file), FORMAT_VERSION, file), _Manifest, file).models
    return [_entry(name, keys, file.parent, f"{file}, [models.{name}]") for name, keys in models.items()]


def _entry(name: str, table: Any, folder: Path, where: str) -> Entry:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{where}: a name may hold only letters, digits, '_', '.' and '-'")
    written = validate(table, _Written, where)
    _check_origin(vars(written), where)
    _check_renames(written.rename, where)
    path = (folder / Path(written.path).expanduser()).absolute() if written.path else None
    in_torch = _is_transformers(table, path)
    if not in_torch and (key := next((key for key in _TORCH_KEYS if key in table), None)):
        raise UsageError(f"{where}: '{key}' applies only to a transformers model")
    routes = [choose(route, ROUTES, "route", where) for route in written.routes or ("export", "onnx")]
    known = [each for each in PRECISIONS if in_torch or each != "bfloat16"]  # which onnxruntime cannot run
    precisions = [choose(each, known, "precision", where) for each in written.precisions or ("float32",)]
    inputs = written.inputs.items()
    derived: Table = {
        "name": name,
        "path": path,
        "routes": tuple(dict.fromkeys(routes)) if in_torch else (),
        "precisions": tuple(dict.fromkeys(precisions)),
        "sizes": {
            key: size if isinstance(size, tuple) else (size, size) for key, size in written.sizes.items()
        },
        "inputs": {key: read_input(spec, in_torch, f"{where}, input '{key}'") for key, spec in inputs},
    }
    return Entry(**vars(written) | derived)


def _check_origin(texts: Table, where: str) -> None:
    if sum(bool(texts[key]) for key in ("hub", "path", "url")) != 1:
        raise UsageError(f"{where}: needs exactly one of 'hub', 'path' and 'url'")
    for key, owner in (("revision", "hub"), ("file", "hub"), ("sha256", "url")):
        if texts[key] and not texts[owner]:
            raise UsageError(f"{where}: '{key}' goes only with '{owner}'")
    if texts["hub"] and not re.fullmatch(r"[0-9a-f]{40}", texts["revision"]):
        raise UsageError(
            f"{where}: 'revision' must be a commit's 40 hex digits, as a branch or tag can move; "
            f"huggingface_hub.model_info({texts['hub']!r}).sha gives the latest"
        )
    if texts["url"] and not re.match(r"https?://", texts["url"]):
        raise UsageError(f"{where}: 'url' must start with https:// or http://; use 'path' for a local file")
    if texts["url"] and not re.fullmatch(r"[0-9a-f]{64}", texts["sha256"]):
        raise UsageError(f"{where}: 'url' needs a 'sha256' of 64 hex digits, in lower case")


def _is_transformers(table: dict[str, Any], path: Path | None) -> bool:
    if path is None:
        return "hub" in table and "file" not in table
    if not path.is_dir():  # a folder that is not on this machine keeps its cases, which are then skipped
        return not path.exists() and any(key in table for key in _TORCH_KEYS)
    return (path / "config.json").is_file() and ("routes" in table or not any(path.glob("*.onnx")))


def _check_renames(renames: dict[str, str], where: str) -> None:
    for pattern, replacement in renames.items():
        try:
            re.sub(pattern, replacement, "")
        except (re.error, IndexError) as error:
            raise UsageError(f"{where}: cannot rename {pattern!r} to {replacement!r}: {error}") from None


def read_input(table: Any, in_torch: bool, where: str) -> InputSpec:
    spec = validate(table, InputSpec, where)
    if sum(key in table for key in _FILLS) > 1:
        raise UsageError(f"{where}: takes only one of 'range', 'value' and 'mask'")
    if spec.range is not None and not spec.range[0] < spec.range[1]:
        raise UsageError(f"{where}: 'range' must be [low, high] with low below high, not {table['range']!r}")
    if not in_torch:
        check_keys(table, _FILLS, where)
        return spec
    if spec.shape is None:
        raise UsageError(f"{where}: needs a 'shape', a list of sizes and names of sizes")
    return replace(spec, dtype=choose(spec.dtype or "float32", DTYPES, "dtype", where))
