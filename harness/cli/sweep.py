"""`harness run` with the defaults for whole models: long limits, timed inference, and resuming."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.cli import options, run

_DEFAULTS = {
    "out": Path("reports/sweep"),
    "timeout": 1800.0,
    "time_inference": True,
    "resume_unfinished": True,
    "limit_is_budget": True,
}
_HELP = {
    "targets": "a suite, a case id, a model file or a folder (default: models)",
    "timeout": "for each stage of a case (default: 1800)",
    "memory_limit": "for one case, such as 800M or 4G (default: the budget)",
    "resume": "keep the results in --out even if that sweep was finished",
    "time_inference": argparse.SUPPRESS,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run.add_arguments(parser)
    options.override(parser, _DEFAULTS, _HELP)


def main(args: argparse.Namespace) -> int:
    args.targets = args.targets or ([] if args.failed_in else ["models"])
    return run.main(args)
