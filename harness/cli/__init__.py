"""The `harness` command. Only the chosen subcommand's module is imported."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from harness.core.errors import LoadError, UsageError

# Each has a module of its name here, with `add_arguments(parser)` and `main(args) -> int`.
COMMANDS = {
    "run": "run suites, models or case folders, and write a report",
    "sweep": "the same for whole models: long limits, timed inference, and resuming",
    "fuzz": "run cases that are drawn from a seed, and reduce each new cause of failure",
    "adopt": "move a reduced case into a suite, and list it as a known failure",
    "lower": "lower a model to MLIR",
    "ops": "list a model's ops, and which of them have no lowering",
    "triage": "reduce a failing model to the ops that its failure needs",
    "bisect": "find the flag, release, pass or commit that breaks a case",
    "xfail": "regenerate the lists of expected failures from a run",
    "report": "write the report of finished runs",
    "diff": "show what changed between two runs",
    "configs": "list the configs",
    "doctor": "check that the toolchain works",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a case's name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(words)
    except (UsageError, LoadError) as error:
        print(f"harness: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("harness: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:  # a full disk, say
        place = f"{error.filename}: " if error.filename else ""
        print(f"harness: error: {place}{error.strerror or error}", file=sys.stderr)
        return 2


def _dispatch(words: list[str]) -> int:
    if not words or words[0] not in COMMANDS:
        return _overview(words)
    module = importlib.import_module(f"harness.cli.{words[0]}")
    parser = argparse.ArgumentParser(prog=f"harness {words[0]}", description=module.__doc__)
    module.add_arguments(parser)
    args = _parse(parser, words[1:])
    args.command_line = ["harness", *words]
    return int(module.main(args))


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Options may stand between positional arguments, and a misspelt one gets a suggestion."""
    from harness.core.schema import suggest

    nested = any(action.nargs == argparse.PARSER for action in parser._actions)
    args, unknown = (parser.parse_known_args if nested else parser.parse_known_intermixed_args)(words)
    if unknown:
        hint = suggest(unknown[0].partition("=")[0], parser._option_string_actions)
        raise UsageError(f"unknown argument '{unknown[0]}'{hint or f'; see {parser.prog} --help'}")
    return args


def _overview(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        from importlib.metadata import version

        print(f"harness {version('harness')}")
        return 0
    if words and words[0] not in ("-h", "--help", "help"):
        from harness.core.schema import suggest

        raise UsageError(
            f"unknown command '{words[0]}'{suggest(words[0], COMMANDS) or '; see harness --help'}"
        )
    lines = [
        "usage: harness COMMAND [ARGUMENT]...\n",
        "Op-coverage and regression tests for ML compilers.\n",
        *(f"  {name:<9}{summary}" for name, summary in COMMANDS.items()),
        "\n`harness COMMAND --help` gives a command's options.",
        "Exit status: 0 all as expected, 1 something unexpected, 2 bad usage or nothing to run.",
    ]
    print("\n".join(lines), file=sys.stdout if words else sys.stderr)
    return 0 if words else 2
