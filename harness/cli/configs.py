"""List the configs, each with its frontend and target, and say what they lack on this machine."""

from __future__ import annotations

import argparse

from harness.backends import Config
from harness.backends.config import configs_for
from harness.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="CONFIG", nargs="*", help="show these in full, with their flags")
    options.add_config_options(parser.add_argument)


def main(args: argparse.Namespace) -> int:
    known, names = configs_for(args.names or ["all"], options.config_files(args))
    rows: list[tuple[str, ...]] = [("config", "frontend", "target", "here")]
    rows += [
        (name, *(part.split()[0] for part in known[name].describe().values()), _status(known[name]))
        for name in names
    ]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    for name in names if args.names else ():
        _print_details(known[name])
    return 0


def _status(config: Config) -> str:
    try:
        if reason := config.missing():
            return f"unavailable: {reason}"
        reason = config.backend.cannot_run()
    except Exception as error:  # one broken backend must not hide the rest of the list
        return f"unavailable: {error}"
    return f"compiles only: {reason}" if reason else "runs"


def _print_details(config: Config) -> None:
    print(f"\n{config.name}: {config.description}".rstrip(": "))
    for key, value in (config.backend.details() | {"rules": " ".join(config.rules)}).items():
        if value:
            print(f"  {key:<9}{value}")
