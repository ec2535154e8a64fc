"""Makes `pytest suites/onnx_node` run a suite. Every pytest process loads this, so it imports little."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import pytest

from harness.cli import options
from harness.core.errors import UsageError

SUITE_FILE = "suite.toml"
_PREFIX = "harness_"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("harness", "compiler test suites (the options of `harness run`)")

    def add(*flags: str, **details: Any) -> None:
        if details.get("type") is Path:
            del details["type"]  # xdist can send its workers only plain values
        name = flags[0].removeprefix("--").replace("-", "_")
        group.addoption(*(f"--harness-{flag[2:]}" for flag in flags), dest=_PREFIX + name, **details)

    add("--config", metavar="CONFIG", action="append", help="repeatable, or all (default: the suite's)")
    add("--out", metavar="DIR", default=options.DEFAULT_OUT, help=f"default: {options.DEFAULT_OUT}")
    options.add_config_options(add)
    options.add_selection_options(add)
    options.add_input_options(add)
    options.add_limit_options(add)
    options.add_pipeline_options(add)


def harness_arguments(config: pytest.Config) -> argparse.Namespace:
    """The plugin's options, under the names that `harness run` gives them."""
    own = {name: value for name, value in vars(config.option).items() if name.startswith(_PREFIX)}
    args = argparse.Namespace(**{name.removeprefix(_PREFIX): value for name, value in own.items()})
    args.out = config.invocation_params.dir / args.out
    return args


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if hasattr(config, "workerinput"):
        return
    from harness.pytest_plugin.recording import Recorder

    args = harness_arguments(config)
    config.pluginmanager.register(Recorder(config, args), "harness-recorder")
    if args.config or args.configs:
        try:
            options.empty_plan(args)
        except UsageError as error:
            pytest.exit(str(error), returncode=2)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.lower() != SUITE_FILE:  # discovery refuses another spelling
        return None
    from harness.pytest_plugin.items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Any:
    if not _hands_out_chunks(config):
        return None
    from harness.pytest_plugin.scheduling import ChunkScheduling

    return ChunkScheduling(config, log)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["harness_chunks"] = _hands_out_chunks(node.config)


def _hands_out_chunks(config: pytest.Config) -> bool:
    """Ordinary test runs, and another `--dist` than the default, keep xdist's own scheduling."""
    paths = [config.invocation_params.dir / argument.partition("::")[0] for argument in config.args]
    patterns = (SUITE_FILE, f"*/{SUITE_FILE}", f"suites/*/{SUITE_FILE}")
    has_suite = any(path.name == SUITE_FILE or any(any(path.glob(p)) for p in patterns) for path in paths)
    return has_suite and config.getoption("dist") == "load"
