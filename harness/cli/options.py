"""Options that several commands and the pytest plugin share. The plugin imports this at every start."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from harness.core.errors import UsageError
from harness.core.options import SAVED_CONFIGS, scoped_archive

if TYPE_CHECKING:
    from harness.backends import Config
    from harness.cases import CaseOptions
    from harness.cli.plan import Plan
    from harness.runner import Settings

Add: TypeAlias = Callable[..., Any]  # `parser.add_argument`, or something like it

DEFAULT_OUT = "reports/latest"
# The options that a result's `harness run` command records, by their names in a namespace.
RERUN_OPTIONS = (
    "configs", "rules", "input", "dim", "set", "seed", "rtol", "atol", "reference", "timeout", "memory_limit",
    "memory_budget", "entry", "parameters",
)  # fmt: skip
_UNITS = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "": 1 << 30}


def add_config_options(add: Add) -> None:
    add("--configs", metavar="FILE", type=Path, action="append", help="a TOML file with more configs")
    add("--rules", metavar="FILE_OR_MODULE", action="append", help="lowering rules for your own ops")


def add_input_options(add: Add) -> None:
    add(
        "--input",
        metavar="NAME=FILE",
        type=_input_pair,
        action="append",
        help="a model's input, from a .npy, .npz or .pb file; FILE.npz alone gives all of its arrays",
    )
    add("--dim", metavar="NAME=SIZE", type=_size_pair, action="append", help="a symbolic dimension's size")
    add("--entry", metavar="NAME", help="the function of an MLIR module to call (default: main)")
    add(
        "--parameters", metavar="[SCOPE=]FILE", action="append", help="an MLIR module's .irpa or .safetensors"
    )
    add("--seed", type=int, default=0, help="for generated inputs (default: 0)")
    add("--rtol", type=float, help="relative tolerance for floats (default: by dtype)")
    add("--atol", type=float, help="absolute tolerance for floats (default: by dtype)")
    add("--set", metavar="KEY=VALUE", type=_pair, action="append", help="a setting of a suite's source")


def add_selection_options(add: Add) -> None:
    add(
        "--variant",
        "--variants",
        metavar="NAME",
        action="append",
        help="run this variant of each case: original, dynamic, constant, dtypes, or one dtype",
    )
    add("--sample", metavar="N", type=count, help="a fixed sample of N cases from each suite")
    add("--smoke", action="store_true", help="only the few cases that cover every op and most of the rest")
    add("--xfail-dir", metavar="DIR", type=Path, help="the lists of expected failures (default: the suite's)")


def add_limit_options(add: Add) -> None:
    add("--timeout", metavar="S", type=_seconds, help="for each stage of a case (default: 120)")
    add(
        "--memory-limit",
        metavar="SIZE",
        type=size,
        help="for each worker, such as 800M or 4G (default: half of the machine's)",
    )
    add("--reference", metavar="CONFIG", help="take this config's outputs as the expected ones")
    add("--no-cache", action="store_true", help="neither read nor write the compile cache")
    add("--cache-limit", metavar="SIZE", type=size, help="of the compile cache (default: 4G)")


def add_pipeline_options(add: Add) -> None:
    add("--batch", metavar="N", type=count, help="compile up to N small cases in one module (default: 32)")
    add("--keep", action="store_true", help="keep the MLIR and inputs of passes too")
    add("--dump-ir", action="store_true", help="keep the IR after each compiler pass")
    add("--time-inference", action="store_true", help="time a second call of the module and the reference")


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    """Those of every command that hands a plan to `harness.cli.execution.execute`."""
    add = parser.add_argument_group("running").add_argument
    add("-n", "--jobs", metavar="JOBS", type=jobs, help="workers (default: auto, one a core)")
    add("--out", "-o", metavar="DIR", type=Path, default=Path(DEFAULT_OUT), help="default: %(default)s")
    add("--resume", action="store_true", help="keep the results that are in --out, and run the rest")
    add("--fresh", action="store_true", help="start over, whatever is in --out")
    add(
        "--memory-budget",
        metavar="SIZE",
        type=size,
        help="for all cases that run at once on a machine, such as 12G (default: 80%% of its memory)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add_limit_options(add)
    add_pipeline_options(add)
    parser.set_defaults(resume_unfinished=False, limit_is_budget=False)


def config_files(args: argparse.Namespace) -> list[Path]:
    """Those of the variable HARNESS_CONFIGS, of `--configs`, and any that stands for a config's name."""
    from harness.backends.config import is_config_file

    inherited = [name for name in os.environ.get("HARNESS_CONFIGS", "").split(os.pathsep) if name]
    if any(Path(file).name == SAVED_CONFIGS for file in args.configs or ()):
        inherited = []  # a result's command brings its configs along, under the same names
    named = [*_config_names(args), getattr(args, "reference", None) or ""]
    files = (*inherited, *(args.configs or ()), *filter(is_config_file, named))
    return list(dict.fromkeys(Path(file).absolute() for file in files))


def _config_names(args: argparse.Namespace) -> list[str]:
    given = getattr(args, "config", None) or []
    return [name for word in ([given] if isinstance(given, str) else given) for name in word.split(",")]


def rule_specs(args: argparse.Namespace) -> list[str]:
    from harness.backends.config import resolve_rules

    return [resolve_rules(spec, Path()) for spec in args.rules or ()]


def one_config(args: argparse.Namespace, name: str) -> Config:
    from harness.backends.config import configs_for

    known, chosen = configs_for([name], config_files(args))
    if len(chosen) != 1:
        raise UsageError(f"{name} stands for {len(chosen)} configs; name one of them")
    return known[chosen[0]].with_rules(rule_specs(args))


def empty_plan(args: argparse.Namespace) -> Plan:
    from harness.backends.config import configs_for
    from harness.cli.plan import Plan

    known, chosen = configs_for(_config_names(args), config_files(args))
    reference = one_config(args, args.reference).name if args.reference else ""
    if chosen == [reference]:
        raise UsageError(f"{reference} would be compared with itself; give -c another config")
    return Plan(known, chosen, rule_specs(args), Path(args.xfail_dir) if args.xfail_dir else None, reference)


def case_options(args: argparse.Namespace) -> CaseOptions:
    from harness.cases import CaseOptions

    variants = getattr(args, "variant", None) or ()
    return CaseOptions(
        inputs={
            name: Path(file).absolute() for given, file in args.input or () for name in _names(given, file)
        },
        dims=dict(args.dim or ()),
        seed=args.seed,
        rtol=args.rtol,
        atol=args.atol,
        variants=tuple(name for word in variants for name in word.split(",")),
        sample=getattr(args, "sample", None),
        settings=dict(args.set or ()),
        entry=(args.entry or "").removeprefix("@"),
        parameters=tuple(scoped_archive(word, Path.cwd()) for word in args.parameters or ()),
    )


def _names(given: str, file: str) -> list[str]:
    """The inputs that an `--input` is for. With no name, those of the arrays in the `.npz` file."""
    if given:
        return [given]
    import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
    except (OSError, zipfile.BadZipFile) as error:
        raise UsageError(f"--input {file}: cannot be read as a .npz file: {error}") from None
    if not names:
        raise UsageError(f"--input {file}: holds no array")
    return names


def settings(args: argparse.Namespace, **given: Any) -> Settings:
    """From whichever of the options above the command has."""
    from harness.runner.settings import Settings, usable_memory

    names = (
        "timeout",
        "memory_limit",
        "memory_budget",
        "cache_limit",
        "batch",
        "keep",
        "dump_ir",
        "time_inference",
    )
    chosen = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    if getattr(args, "limit_is_budget", False):
        chosen.setdefault("memory_limit", args.memory_budget or usable_memory())
    if args.reference:
        chosen["reference"] = one_config(args, args.reference)
    return Settings(**{"cache": not args.no_cache, "rerun_options": _rerun_options(args), **chosen, **given})


def _rerun_options(args: argparse.Namespace) -> tuple[str, ...]:
    options = case_options(args)
    values: dict[str, Sequence[object]] = {
        "--configs": config_files(args),
        "--rules": rule_specs(args),
        "--input": [f"{name}={path}" for name, path in options.inputs.items()],
        "--dim": [f"{name}={size}" for name, size in options.dims.items()],
        "--set": [f"{key}={value}" for key, value in options.settings.items()],
        "--entry": [args.entry],
        "--parameters": [f"{scope}={path}" if scope else path for scope, path in options.parameters],
        "--seed": [args.seed or None],
        "--rtol": [args.rtol],
        "--atol": [args.atol],
        "--reference": [args.reference and one_config(args, args.reference).name],
        "--timeout": [args.timeout],
        "--memory-limit": [args.memory_limit and f"{args.memory_limit >> 10}K"],
        "--memory-budget": [(budget := getattr(args, "memory_budget", None)) and f"{budget >> 10}K"],
    }
    return tuple(f"{flag}={item}" for flag, items in values.items() for item in items if item is not None)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more, not '{text}'")
    return int(text)


def jobs(text: str) -> int | None:
    return None if text == "auto" else count(text)


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, such as 2/4, not '{text}'")
    return int(match[1]), int(match[2])


def size(text: str) -> int:
    """Bytes. A bare number is GiB."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"expected a size such as 800M or 4G, not '{text}'")
    return int(float(match[1]) * _UNITS[match[2] or ""])


def duration(text: str) -> float:
    """Seconds, which is also what a bare number is."""
    match = re.fullmatch(r"(\d+\.?\d*) ?(s|m|h|)", text.strip().lower().removesuffix("in"))
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"expected a time such as 90s, 10m or 1h, not '{text}'")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not '{text}'")
    return seconds


def _pair(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not (name and separator):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not '{text}'")
    return name, value


def _input_pair(text: str) -> tuple[str, str]:
    whole_file = text.lower().endswith(".npz") and ("=" not in text or os.path.isfile(text))
    return ("", text) if whole_file else _pair(text)


def _size_pair(text: str) -> tuple[str, int]:
    name, _, value = text.rpartition("=")
    if not (name and value.isdecimal()):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE with a whole number, not '{text}'")
    return name, int(value)


def override(
    parser: argparse.ArgumentParser, defaults: Mapping[str, object], help: Mapping[str, str]
) -> None:
    """For a command that has another's options, with defaults and help of its own."""
    parser.set_defaults(**defaults)
    for action in parser._actions:
        action.help = help.get(action.dest, action.help)
