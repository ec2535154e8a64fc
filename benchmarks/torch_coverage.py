"""How much of PyTorch's test databases each config of a run passes, and what the denominators leave out.

harness run torch_e2e --out reports/torch
python benchmarks/torch_coverage.py reports/torch [--failing]
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.cases import discover
from harness.cases.torch.catalogue import catalogue
from harness.cases.torch.listing import EntryCase
from harness.core.errors import UsageError
from harness.core.results import Outcome, Result, read_run

TITLES = {"opinfo": "OpInfo", "moduleinfo": "ModuleInfo", "backward": "Backward"}


@dataclass
class Tally:
    """Entries. One passes if every sample that PyTorch can run and export passes."""

    passing: list[str] = field(default_factory=list)
    failing: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # PyTorch runs or exports none of their samples
    by_property: list[str] = field(default_factory=list)  # among the passing


def refused_by_pytorch(result: Result) -> bool:
    """Any other skip is a limit of ours, and counts as a failure."""
    return result.outcome == Outcome.SKIPPED and result.message.startswith("PyTorch cannot")


def tally(entries: Mapping[str, Sequence[str]], results: Mapping[str, Result]) -> Tally:
    """`entries` gives each entry's case ids."""
    found = Tally()
    for entry, ids in entries.items():
        judged = [results[case] for case in ids if case in results and not refused_by_pytorch(results[case])]
        if any(result.outcome != Outcome.PASS for result in judged):
            found.failing.append(entry)
        elif any(case not in results for case in ids):
            found.not_run.append(entry)
        elif not judged:
            found.refused.append(entry)
        else:
            found.passing.append(entry)
            found.by_property += [entry] * any(result.property_check for result in judged)
    return found


def default_groups() -> dict[str, dict[str, list[str]]]:
    """The suite's float32 samples by database and entry, and its own cases under "named"."""
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case in discover(["torch_e2e"])[0].cases:
        if not isinstance(case, EntryCase):
            groups["named"][case.id.partition("/")[2]].append(case.id)
        elif case.dtype == "float32":
            groups[case.kind][case.entry].append(case.id)
    return groups


def describe(kind: str, found: Tally, list_failing: bool) -> str:
    total = len(found.passing) + len(found.failing) + len(found.not_run)
    what = f"{TITLES[kind]} entries, float32" if kind in TITLES else "Named cases"
    lines = [f"  {what}: {len(found.passing)} of {total} pass ({len(found.passing) / max(total, 1):.1%})"]
    if found.by_property:
        lines.append(f"{len(found.by_property)} of the passes rest on a property check")
    if found.not_run:
        lines.append(f"{len(found.not_run)} are not wholly in this run, and count as not passing")
    if kind in TITLES:
        entries = catalogue(kind, ["float32"])["float32"]
        lacking = sum(not samples for samples in entries.values())
        what = "float32 gradient" if kind == "backward" else "float32"
        lines.append(f"left out of {len(entries)}: {lacking} with no {what} on the CPU")
        lines[-1] += f", and {len(found.refused)} that PyTorch cannot run or export"
        lines += [" ".join(found.refused)] if found.refused else []
    if list_failing and found.failing:
        lines.append(f"failing: {' '.join(found.failing)}")
    return "\n    ".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "runs", nargs="+", type=Path, help="output folders; a later result replaces an earlier"
    )
    parser.add_argument("--failing", action="store_true", help="name the failing entries")
    args = parser.parse_args()
    by_config: dict[str, dict[str, Result]] = defaultdict(dict)
    try:
        for folder in args.runs:
            for result in read_run(folder).results:
                if result.suite == "torch_e2e":
                    by_config[result.config][result.case] = result
        if not by_config:
            raise UsageError("these runs have no results from torch_e2e")
        groups = default_groups()
    except UsageError as error:
        print(error, file=sys.stderr)
        return 2
    for config, results in by_config.items():
        print(config)
        for kind in (*TITLES, "named"):
            print(describe(kind, tally(groups[kind], results), args.failing))
    return 0


if __name__ == "__main__":
    sys.exit(main())
