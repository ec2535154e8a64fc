"""Check that the installed compiler, runtime and references fit each other, and run one case on them."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Iterator

from harness.cli import options
from harness.cli.checkup import (
    Finding,
    check_cache,
    check_configs,
    check_packages,
    check_plugins,
    installed_versions,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", action="append", help="run the case on these (default: three CPU configs)"
    )
    options.add_config_options(parser.add_argument)


def main(args: argparse.Namespace) -> int:
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    problems = 0
    for finding in _findings(args):
        print(f"{finding.level:<8}{finding.subject}: {finding.text}", flush=True)
        if finding.fix:
            print(f"{'':<8}fix: {finding.fix}")
        problems += finding.level == "PROBLEM"
    print(f"\n{problems} to fix." if problems else "\nThe toolchain works.")
    return int(problems > 0)


def _findings(args: argparse.Namespace) -> Iterator[Finding]:
    names = args.config or ("native-cpu", "upstream-cpu", "native-jit")
    configs = [options.one_config(args, name) for name in names]
    yield from check_packages(installed_versions())
    yield from check_plugins()
    yield check_cache()
    yield from check_configs([config for config in configs if args.config or not config.missing()])
