"""Reading the one model that `lower` and `ops` are given."""

from __future__ import annotations

import argparse

from harness.cases import discover
from harness.cli import options
from harness.core.case import MlirModel, OnnxModel, TorchModel
from harness.core.errors import SkipCase, UsageError
from harness.formats.onnx.handles import OnnxCase


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .onnx, .pt2 or .mlir file, a case folder or a case id"
    )
    options.add_config_options(parser.add_argument)
    options.add_input_options(parser.add_argument_group("for models that are traced on inputs").add_argument)


def read_model(args: argparse.Namespace) -> OnnxModel | TorchModel:
    cases = [case for found in discover([args.model], options.case_options(args)) for case in found.cases]
    if len(cases) != 1:
        raise UsageError(f"{args.model} holds {len(cases):,} cases; name one of them")
    [case] = cases
    try:
        # Where it can be, the model is read alone: it may be one whose inputs cannot be made up.
        model = (case.read() if isinstance(case, OnnxCase) and not case.variant else case.load()).model
    except SkipCase as reason:
        raise UsageError(f"{args.model}: {reason}") from None
    if isinstance(model, MlirModel):
        raise UsageError(f"{args.model} is MLIR already, and not in the torch-onnx form")
    return model
