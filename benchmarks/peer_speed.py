"""The harness beside iree-test-suites' own pytest run: its cases and config, and the same compiler.

It needs a checkout of github.com/iree-org/iree-test-suites, and `pip install pyjson5 pytest-timeout` for
that project's conftest.

python benchmarks/peer_speed.py CHECKOUT/onnx_ops [--every 1] [--jobs 2] [--out reports/peer]
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from commands import timed

from harness.core.results import Outcome, Result, read_run

CASES = Path("onnx/node/generated")
TIMEOUT = "60"


def copy_suite(source: Path, copy: Path, every: int) -> None:
    """Their run writes beside its cases."""
    names = sorted(folder.name for folder in (source / CASES).iterdir() if folder.is_dir())
    left_out = set(names) - set(names[::every])
    shutil.copytree(source, copy, ignore=lambda _, entries: left_out.intersection(entries))


def their_verdicts(report: Path) -> dict[str, str]:
    verdicts = {}
    for test in ElementTree.parse(report).iter("testcase"):
        folder = test.find("properties/property[@name='relative_test_directory_name']")
        if folder is None:
            continue
        text = "".join("".join(part.itertext()) for part in test if part.tag != "properties")
        failed = any(part.tag in ("failure", "error", "skipped") for part in test)
        step = "compile" if "invoking iree-compile" in text else "run"
        verdicts[Path(folder.get("value", "")).name] = f"fails to {step}" if failed else "passes"
    return verdicts


def print_differences(theirs: dict[str, str], ours: dict[str, Result], not_run: set[str]) -> None:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, result in sorted(ours.items()):
        verdict = theirs.get(name, "is not collected")
        alike = (verdict == "passes") == (result.outcome == Outcome.PASS or name in not_run)
        if not alike:
            groups[verdict, f"{result.outcome} {result.signature}".strip()].append(name)
    for name in sorted(theirs.keys() - ours.keys()):
        groups[theirs[name], "not found"].append(name)
    for (verdict, outcome), names in sorted(groups.items()):
        print(f"theirs {verdict}; ours: {outcome}\n    {' '.join(names)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--config", default="configs/onnx_ops_cpu_llvm_sync.json", help="within the suite")
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--out", type=Path, default=Path("reports/peer"))
    args = parser.parse_args()
    if not (args.suite / CASES).is_dir():
        parser.error(f"{args.suite} has no folder {CASES}")
    out = args.out.absolute()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HARNESS_CACHE_DIR"], copy = str(Path(scratch, "cache")), Path(scratch, "onnx_ops")
        copy_suite(args.suite, copy, args.every)
        ours = ["harness", "run", str(CASES), "-c", args.config, "-n", args.jobs, "--timeout", TIMEOUT]
        theirs = ["pytest", "-p", "no:harness", "-n", args.jobs, "--timeout", TIMEOUT, "-q", "--tb=short"]
        theirs += [f"--junitxml={out / 'theirs.xml'}", f"--config-files={args.config}"]
        seconds = {name: timed([*ours, "--out", str(out / name)], copy) for name in ("cold", "warm")}
        seconds["theirs"] = timed(theirs, copy)
    verdicts = their_verdicts(out / "theirs.xml")
    cold, warm = ({Path(r.case).name: r for r in read_run(out / name).results} for name in ("cold", "warm"))
    passes = {
        "theirs": sum(verdict == "passes" for verdict in verdicts.values()),
        "cold": sum(result.outcome == Outcome.PASS for result in cold.values()),
        "warm": sum(result.outcome == Outcome.PASS for result in warm.values()),
    }
    for name, count in passes.items():
        print(f"{name:<8}{count:>6} pass{seconds[name]:>9.1f} s{seconds['theirs'] / seconds[name]:>7.1f} x")
    print(f"of {len(cold)} cases")
    print_differences(verdicts, cold, {name for name, r in cold.items() if r.outcome == Outcome.COMPILED})
    return 0


if __name__ == "__main__":
    sys.exit(main())
