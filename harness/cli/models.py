"""Reading the one model that `lower` and `ops` are given."""

from __future__ import annotations

import argparse

from harness.cases import discover
from harness.cli import options
from harness.core.case import Model
from harness.core.errors import SkipCase, UsageError


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .onnx, .pt2 or .mlir file, a case folder or a case id"
    )
    options.add_config_options(parser.add_argument)
    options.add_input_options(parser.add_argument_group("for models that are traced on inputs").add_argument)


def read_model(args: argparse.Namespace) -> Model:
    cases = [case for found in discover([args.model], options.case_options(args)) for case in found.cases]
    if len(cases) != 1:
        raise UsageError(f"{args.model} holds {len(cases):,} cases; name one of them")
    [case] = cases
    try:
        return case.read_model()
    except SkipCase as reason:
        raise UsageError(f"{args.model}: {reason}") from None
