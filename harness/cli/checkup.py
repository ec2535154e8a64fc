"""The checks behind `harness doctor`. Native packages are tried in other processes, as they may crash."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement

from harness.backends import Config
from harness.backends.config import DEFAULT_KIND, own_config
from harness.core.case import Case, DataSet, Subject
from harness.core.errors import UsageError
from harness.core.failure import Outcome
from harness.core.format import load_format
from harness.core.plugins import BACKENDS, FORMATS, SOURCES, BrokenPlugin, load_plugin, plugin_names
from harness.core.store import cache_dir
from harness.formats.onnx.model import OnnxModel
from harness.runner.pool import Pool
from harness.runner.settings import Settings

# Package, the extra that brings it, and code that fails if it does not work beside the others.
_PACKAGES = (
    ("numpy", "", "import numpy"),
    ("ml_dtypes", "", "import ml_dtypes"),
    ("iree-base-compiler", "", "import iree.compiler.api, iree.compiler.ir"),
    ("iree-base-runtime", "", "import iree.runtime; iree.runtime.get_device('local-sync')"),
    ("onnx", "", "import onnx"),
    ("onnxruntime", "", "from harness.cli.checkup import try_onnxruntime; try_onnxruntime()"),
    ("torch", "torch", "import torch; assert torch.ones(2).numpy().sum() == 2"),
    ("expecttest", "torch", "import expecttest"),
    ("torch-mlir", "torch-mlir", "import iree.compiler.ir, torch_mlir.ir, torch_mlir.execution_engine"),
    (
        "openvino",
        "openvino",
        "from harness.backends.openvino import import_openvino; import_openvino().Core()",
    ),
)
_OLD_NAMES = ("iree-compiler", "iree-runtime")
_IREE = ("iree-base-compiler", "iree-base-runtime")


@dataclass(frozen=True)
class Finding:
    level: str  # "ok", "absent" for an optional part, or "PROBLEM"
    subject: str
    text: str
    fix: str = ""


def installed_versions() -> dict[str, str]:
    versions = {}
    for name in (*(name for name, _, _ in _PACKAGES), *_OLD_NAMES):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def check_packages(versions: Mapping[str, str]) -> Iterator[Finding]:
    yield from check_versions(versions)
    for name, _, code in _PACKAGES:
        if name in versions:
            trouble = _try(code)
            fix = f"pip install --force-reinstall '{_requirement(name)}'" if trouble else ""
            yield Finding("PROBLEM" if trouble else "ok", name, f"{versions[name]}{trouble}", fix)
    if "torch" in versions and "torch-mlir" in versions:
        trouble = _try("import torch_mlir.extras.fx_importer, iree.compiler.extras.fx_importer")
        fix = "pip install --upgrade torch-mlir iree-base-compiler iree-base-runtime" if trouble else ""
        yield Finding(
            "PROBLEM" if trouble else "ok", "FX importers", f"torch {versions['torch']}{trouble}", fix
        )


def check_versions(versions: Mapping[str, str]) -> Iterator[Finding]:
    for name, extra, _ in _PACKAGES:
        wanted = _requirement(name)
        install = f"pip install '{wanted}'"
        if name not in versions and extra:
            yield Finding("absent", name, f"not installed; it is part of the extra '{extra}'", install)
        elif name not in versions:
            yield Finding("PROBLEM", name, "not installed", install)
        elif not wanted.specifier.contains(versions[name], prereleases=True):
            yield Finding("PROBLEM", name, f"{versions[name]} is outside {wanted.specifier}", install)
    if old := [name for name in _OLD_NAMES if name in versions]:
        fix = f"pip uninstall {' '.join(old)} && pip install --force-reinstall {' '.join(_IREE)}"
        yield Finding("PROBLEM", old[0], "an old name of IREE's packages, whose files it overwrites", fix)
    compiler, runtime = (versions.get(name, "") for name in _IREE)
    if compiler and runtime and compiler.split(".")[:2] != runtime.split(".")[:2]:
        text = f"compiler {compiler} and runtime {runtime} are of different releases"
        yield Finding("PROBLEM", "IREE", text, f"pip install 'iree-base-runtime=={compiler}'")


def _requirement(name: str) -> Requirement:
    for line in metadata.requires("harness") or ():
        requirement = Requirement(line.partition(";")[0])
        if requirement.name.replace("_", "-") == name.replace("_", "-"):
            return requirement
    return Requirement(name)


def _try(code: str) -> str:
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, errors="replace")
    last_line = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return f" does not work: {last_line}" if done.returncode else ""


def check_plugins() -> Iterator[Finding]:
    loaders: dict[str, Callable[[str], object]] = {
        BACKENDS: own_config,
        FORMATS: load_format,
        SOURCES: partial(load_plugin, SOURCES),
    }
    for group, load in loaders.items():
        for name in plugin_names(group):
            try:
                load(name)
            except BrokenPlugin as error:
                yield Finding("PROBLEM", name, str(error), "mend or uninstall the package that registers it")


def check_cache() -> Finding:
    folder = cache_dir()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        fix = "set HARNESS_CACHE_DIR to a folder that can be written"
        return Finding("PROBLEM", "cache", f"cannot write to {folder}: {error.strerror}", fix)
    return Finding("ok", "cache", str(folder))


def check_configs(configs: Sequence[Config]) -> Iterator[Finding]:
    with Pool(Settings(cache=False)) as pool:
        for config in configs:
            try:
                trial = TrialCase if "onnx" in config.backend.takes else TorchTrialCase
                result = pool.run(trial(id="doctor/add"), config)
            except UsageError as error:
                yield Finding("PROBLEM", config.name, str(error), _fix_for(config))
                continue
            if result.outcome.failed or config.missing():
                text = f"{result.outcome} at {result.stage}: {result.message}"
                yield Finding("PROBLEM", config.name, text, _fix_for(config))
            elif result.outcome == Outcome.SKIPPED:
                yield Finding("absent", config.name, f"not tried: {result.message}")
            else:
                yield Finding("ok", config.name, f"one case: {result.outcome}. {result.message}".strip(". "))


def _fix_for(config: Config) -> str:
    if config.kind != DEFAULT_KIND and config.kind != config.name:
        return config.missing() or f"check the config's keys: harness configs {config.name} shows them"
    if config.ancestors or config.backend.programs():
        return "check the config's keys and flags, and that its compiler and the runtime are of one release"
    return config.missing() or "reinstall the packages that it uses, with pip install --force-reinstall"


def _trial_model() -> Any:
    import onnx

    text = '<ir_version: 8, opset_import: ["" : 17]> add (float[3] x, float[3] y) => (float[3] z)'
    return onnx.parser.parse_model(text + "{ z = Add(x, y) }")


class TrialCase(Case):
    def load(self) -> Subject:
        import numpy as np

        x, y, z = np.array([[1, 2, 3], [10, -20, 30], [11, -18, 33]], np.float32)
        return Subject(OnnxModel(_trial_model()), [DataSet([x, y], [z])], ops=["Add"])


class TorchTrialCase(TrialCase):
    def load(self) -> Subject:
        import torch

        from harness.formats.torch.export import Function, export
        from harness.formats.torch.model import TorchModel

        program = export(Function(lambda x, y: x + y), ((torch.zeros(3), torch.zeros(3)), {}))
        return Subject(TorchModel(program), super().load().data_sets, ops=["aten.add"])


def try_onnxruntime() -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(_trial_model().SerializeToString())
    [total] = session.run(None, dict(zip("xy", TrialCase(id="add").load().data_sets[0].inputs, strict=True)))
    if total.tolist() != [11, -18, 33]:
        raise ValueError(f"Add gave {total}")
