"""The manifest: a TOML file with a `[models.NAME]` table for each model. docs/models.md lists the keys."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.core.errors import UsageError
from harness.core.schema import check_keys, read_toml, suggest

FORMAT_VERSION = 1
ROUTES = ("export", "export-dynamic", "onnx", "onnx-dynamic")
DTYPES = ("float32", "int64", "int32", "bool")
_ORIGINS = ("hub", "path", "url")
_TEXT_KEYS = (*_ORIGINS, "revision", "file", "sha256", "architecture", "deterministic")
_TORCH_KEYS = ("routes", "architecture", "config", "rename")
_KEYS = (*_TEXT_KEYS, "routes", "config", "rename", "extra_files", "megabytes", "sizes", "inputs")
_FILLS = ("range", "value", "mask")


@dataclass(frozen=True)
class InputSpec:
    """With none of `range`, `value` and `mask`, the values are standard normal."""

    shape: tuple[int | str, ...] | None = None  # an ONNX file declares its own shapes and dtypes
    dtype: str = ""
    range: tuple[float, float] | None = None  # uniform; the upper end is excluded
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
    architecture: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    rename: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # in the first and the second data set
    inputs: dict[str, InputSpec] = field(default_factory=dict)
    deterministic: str = ""  # why its random ops have no effect on these inputs


def read_manifest(file: Path) -> list[Entry]:
    table = read_toml(file)
    version = table.get("format", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UsageError(f"{file}: has format {version!r}, and this harness reads format {FORMAT_VERSION}")
    check_keys(table, ("format", "models"), file)
    models = _typed(table, "models", dict, "[models.NAME] tables", str(file))
    return [_entry(name, keys, file.parent, f"{file}, [models.{name}]") for name, keys in models.items()]


def _entry(name: str, table: Any, folder: Path, where: str) -> Entry:
    if not isinstance(table, dict):
        raise UsageError(f"{where}: must be a table")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{where}: a name may hold only letters, digits, '_', '.' and '-'")
    check_keys(table, _KEYS, where)
    texts = {key: _typed(table, key, str, "a string", where) for key in _TEXT_KEYS}
    _check_origin(texts, where)
    relative = texts.pop("path")
    path = (folder / Path(relative).expanduser()).absolute() if relative else None
    in_torch = _is_transformers(table, path)
    if not in_torch and (key := next((key for key in _TORCH_KEYS if key in table), None)):
        raise UsageError(f"{where}: '{key}' applies only to a transformers model")
    megabytes = table.get("megabytes", 0)
    if not _is_number(megabytes) or not 0 <= megabytes < 1e9:
        raise UsageError(f"{where}: 'megabytes' must be a number, 0 or more, not {megabytes!r}")
    sizes, inputs = (_typed(table, key, dict, "a table", where) for key in ("sizes", "inputs"))
    return Entry(
        name=name,
        path=path,
        extra_files=_strings(table, "extra_files", where),
        megabytes=megabytes,
        routes=_routes(table, where) if in_torch else (),
        config=_typed(table, "config", dict, "a table", where),
        rename=_renames(table, where),
        sizes={key: _size(value, f"{where}: the size '{key}'") for key, value in sizes.items()},
        inputs={key: _input(spec, in_torch, f"{where}, input '{key}'") for key, spec in inputs.items()},
        **texts,
    )


def _check_origin(texts: dict[str, str], where: str) -> None:
    if sum(bool(texts[key]) for key in _ORIGINS) != 1:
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


def _routes(table: dict[str, Any], where: str) -> tuple[str, ...]:
    routes = _strings(table, "routes", where) or ("export", "onnx")
    for route in routes:
        if route not in ROUTES:
            hint = suggest(route, ROUTES) or f"; the routes are {', '.join(ROUTES)}"
            raise UsageError(f"{where}: unknown route '{route}'{hint}")
    return tuple(dict.fromkeys(routes))


def _renames(table: dict[str, Any], where: str) -> dict[str, str]:
    renames = _typed(table, "rename", dict, "a table", where)
    for pattern, replacement in renames.items():
        try:
            re.sub(pattern, replacement, "")
        except (re.error, TypeError, IndexError) as error:
            raise UsageError(f"{where}: cannot rename {pattern!r} to {replacement!r}: {error}") from None
    return dict(renames)


def _size(value: Any, where: str) -> tuple[int, int]:
    pair = value if isinstance(value, list) else [value, value]
    if len(pair) != 2 or not all(type(size) is int and size > 0 for size in pair):
        raise UsageError(f"{where} must be a whole number above 0, or a list of two, not {value!r}")
    return pair[0], pair[1]


def _input(table: Any, in_torch: bool, where: str) -> InputSpec:
    if not isinstance(table, dict):
        raise UsageError(f"{where}: must be a table, such as {{ range = [0, 100] }}")
    check_keys(table, (*_FILLS, "shape", "dtype") if in_torch else _FILLS, where)
    if sum(key in table for key in _FILLS) > 1:
        raise UsageError(f"{where}: takes only one of 'range', 'value' and 'mask'")
    shape, bounds = table.get("shape"), table.get("range")
    if in_torch and not (isinstance(shape, list) and all(map(_is_dimension, shape))):
        raise UsageError(f"{where}: needs a 'shape', a list of sizes and names of sizes")
    if bounds is not None and not _is_range(bounds):
        raise UsageError(f"{where}: 'range' must be [low, high] with low below high, not {bounds!r}")
    dtype = table.get("dtype", "float32" if in_torch else "")
    if in_torch and dtype not in DTYPES:
        raise UsageError(f"{where}: 'dtype' must be one of {', '.join(DTYPES)}, not {dtype!r}")
    return InputSpec(
        shape=None if shape is None else tuple(shape),
        dtype=dtype,
        range=None if bounds is None else (bounds[0], bounds[1]),
        value=table.get("value"),
        mask=_typed(table, "mask", bool, "true or false", where),
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_dimension(value: Any) -> bool:
    return isinstance(value, str) or (type(value) is int and value > 0)


def _is_range(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(_is_number, value)) and value[0] < value[1]


def _typed(table: dict[str, Any], key: str, kind: type, wanted: str, where: str) -> Any:
    value = table.get(key, kind())
    if not isinstance(value, kind):
        raise UsageError(f"{where}: '{key}' must be {wanted}, not {value!r}")
    return value


def _strings(table: dict[str, Any], key: str, where: str) -> tuple[str, ...]:
    items = _typed(table, key, list, "a list of strings", where)
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"{where}: '{key}' must be a list of strings, not {items!r}")
    return tuple(items)
