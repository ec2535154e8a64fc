"""From a manifest's entry to a file or folder on this machine. What cannot be had is skipped."""

from __future__ import annotations

import http.client
import json
import shutil
import urllib.parse
import urllib.request
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from harness.cases.models.archives import is_archive, unpack
from harness.cases.models.manifest import Entry
from harness.core.errors import LoadError, SkipCase
from harness.core.files import file_digest
from harness.core.store import Store
from harness.formats.onnx.external_files import external_names

WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = f"{WEIGHTS}.index.json"
_SILENCE_SECONDS = 60


def fetch(entry: Entry) -> Path:
    """The local path of an entry's model, downloaded and unpacked if need be.

    Raises SkipCase or LoadError.
    """
    if entry.path is not None:
        path = entry.path
        if not path.exists():
            raise SkipCase(f"{path} is not on this machine")
    elif entry.url:
        path = _download(entry.url, entry.sha256)
    elif entry.file:
        path = _from_hub(entry, entry.file)
        for name in {*entry.extra_files, *_external_data(path, entry.file)}:
            _from_hub(entry, name)
    else:
        return _checkpoint_from_hub(entry)
    return unpack(path) if is_archive(path) else path


def weight_files(folder: Path) -> list[str]:
    """The names of a checkpoint's safetensors files."""
    index = folder / WEIGHTS_INDEX
    if (folder / WEIGHTS).exists() or not index.exists():
        return [WEIGHTS]
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if not all(name.endswith(".safetensors") and Path(name).name == name for name in names):
            raise ValueError("it names other files than safetensors beside it")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LoadError(f"{index}: is not an index of weights: {error}") from None
    return names


def _checkpoint_from_hub(entry: Entry) -> Path:
    """Downloads a checkpoint's config and safetensors, and never its code or pickles."""
    folder = _from_hub(entry, "config.json").parent
    if not (folder / WEIGHTS_INDEX).exists():
        try:
            return _from_hub(entry, WEIGHTS).parent
        except SkipCase as no_single_file:
            try:
                _from_hub(entry, WEIGHTS_INDEX)
            except SkipCase:
                raise no_single_file from None
    for name in weight_files(folder):
        _from_hub(entry, name)
    return folder


def _external_data(model: Path, name: str) -> list[str]:
    """The files that a model names, by their names in its repository. Reading it reports the bad ones."""
    named = (PurePosixPath(each) for each in (() if is_archive(model) else external_names(model)))
    folder = PurePosixPath(name).parent
    return [str(folder / each) for each in named if not each.is_absolute() and ".." not in each.parts]


def _from_hub(entry: Entry, name: str) -> Path:
    if find_spec("huggingface_hub") is None:
        raise SkipCase("huggingface_hub is not installed: run pip install '.[models]' in a clone")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    try:
        return Path(hf_hub_download(entry.hub, name, revision=entry.revision))
    except HFValidationError as error:
        raise LoadError(f"{entry.hub!r} is not the name of a model: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # the hub's errors, and those of whichever HTTP library it uses
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise SkipCase(f"cannot fetch {name} of {entry.hub} at {entry.revision[:10]}: {cause}") from None


def _download(url: str, sha256: str) -> Path:
    name = Path(urllib.parse.urlsplit(url).path).name or "model.onnx"

    def save(folder: Path) -> None:
        with (
            urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as response,
            (folder / name).open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
            if file.tell() < int(response.headers.get("Content-Length") or 0):
                raise ConnectionError("the download was cut off")
        if (found := file_digest(folder / name)) != sha256:
            raise LoadError(f"{url}: has another sha256 than the manifest's\nfound {found}")

    try:
        return Store("models-1/downloads").folder_made_by(f"{sha256}-{name}", save) / name
    except (OSError, http.client.HTTPException) as error:
        raise SkipCase(f"cannot fetch {url}: {error}") from None
