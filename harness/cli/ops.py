"""List a model's ops and how each is lowered. The exit status is 1 if any has no lowering."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict

from harness import lowering
from harness.cli import options
from harness.cli.models import add_model_arguments, read_model
from harness.core.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON list in place of the table")


def main(args: argparse.Namespace) -> int:
    for spec in options.rule_specs(args):
        lowering.load_rules(spec)
    model = read_model(args)
    try:
        uses = model.op_support()
    except (lowering.InvalidModel, lowering.LoweringError) as error:
        print(f"{args.model}: {error}", file=sys.stderr)
        return 1
    uses = sorted(uses, key=lambda use: (use.how == "none", use.op))
    missing = sum(use.how == "none" for use in uses)
    if args.json:
        print(json.dumps([asdict(use) for use in uses], indent=2))
        return int(missing > 0)
    width = max((len(use.op) for use in uses), default=2)
    print(f"{'op':<{width}}  {'nodes':>6}  lowering")
    for use in uses:
        how = {
            "rule": "rule",
            "function": model.expansion,
            "none": f"none: {use.reason} (first at {use.first_node})",
        }[use.how]
        print(f"{one_line(use.op):<{width}}  {use.count:>6}  {one_line(how)}")
    print(f"\n{len(uses) - missing} of {len(uses)} op types have a lowering.")
    return int(missing > 0)
