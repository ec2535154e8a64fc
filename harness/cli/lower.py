"""Lower a model to MLIR that stock iree-compile accepts. The entry function is `main`."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from harness.cli import options
from harness.cli.models import add_model_arguments, read_model
from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "-o",
        "--out",
        metavar="OUT",
        help="text, or bytecode if it ends in .mlirbc (default: standard output)",
    )
    add(
        "-c",
        "--config",
        default="native-cpu",
        help="whose frontend and profile to use (default: %(default)s)",
    )


def main(args: argparse.Namespace) -> int:
    from harness.core.failure import Failure
    from harness.formats.mlir import mlir_files

    config, out = options.one_config(args, args.config), None if args.out in (None, "-") else Path(args.out)
    if reason := config.missing():
        raise UsageError(reason)
    if out and out.exists() and Path(args.model).exists() and out.samefile(args.model):
        raise UsageError(f"{out} is the model itself; choose another name for the output")
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        try:
            backend = config.start()
            model = read_model(args)
            path = (
                backend.source_of(backend.import_model(model, Path(folder)))
                if model.format in backend.takes
                else None
            )
        except Failure as failure:
            print(f"{args.model}: {failure.message}", file=sys.stderr)
            return 1
        if path is None:
            raise UsageError(f"the config {config.name} makes no MLIR of {args.model}")
        if out is None:
            print(mlir_files.as_text(path))
            return 0
        with reporting_os_errors(out, "write"):
            out.parent.mkdir(parents=True, exist_ok=True)
            if out.suffix != ".mlirbc":
                out.write_text(mlir_files.as_text(path), encoding="utf-8")
            elif path.suffix == ".mlirbc":
                shutil.copyfile(path, out)
            else:
                mlir_files.write_bytecode(mlir_files.parse(path).operation, out)
    return 0
