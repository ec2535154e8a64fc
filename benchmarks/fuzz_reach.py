"""What generated cases reach, and what making them costs, from a run of `harness fuzz`.

With the suites' cases and their dtype variants, which are loaded and not run, it also counts the pairs of op
and dtype that are tried, as a share of all that the schemas allow for the ops that a reference has.
"""

from __future__ import annotations

import argparse
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from harness.cases import CaseOptions, discover
from harness.core.errors import LoadError, SkipCase
from harness.core.facets import Facets
from harness.core.results import Outcome, Result, Stage, read_run
from harness.formats.onnx import facets

SUITES = ("onnx_node", "onnx_regressions", "onnx_contrib", "findings")
NO_REFERENCE = ("Gradient",)  # neither onnxruntime nor onnx.reference has it, for any dtype


def pairs(found: Facets) -> set[tuple[str, str]]:
    """With the op's own dtype, and not that of an index or a scale."""
    return {(op, f[6:]) for op, own in found.items() for f in own if f.startswith("dtype:") and "=" not in f}


def tried_by_suites(wanted: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """A variant is loaded only if it could add a pair."""
    tried: set[tuple[str, str]] = set()
    ops: dict[str, set[str]] = {}
    for selection in discover(SUITES, CaseOptions(variants=("original", "dtypes"))):
        for case in selection.cases:
            name = case.id.rpartition("/")[2]
            if not case.variant or {(op, case.variant) for op in ops.get(name, ())} & wanted - tried:
                with suppress(LoadError, SkipCase):
                    found = case.load().model.facets()
                    ops.setdefault(name, set(found))
                    tried |= pairs(found)
    return tried


def print_costs(results: list[Result]) -> None:
    for kind in ("ONNX", "PyTorch"):
        own = [result for result in results if result.case.endswith("_torch") == (kind == "PyTorch")]
        making = sum(result.timings.get(Stage.LOAD, 0) for result in own)
        running = sum(result.timings.get(stage, 0) for result in own for stage in Stage) - making
        usable = sum(result.outcome != Outcome.SKIPPED for result in own)
        if usable:
            print(
                f"{kind}: {usable:,} of {len(own):,} usable; making costs {making / running:.2f} of running"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    results = [result for folder in parser.parse_args().runs for result in read_run(folder).results]
    print_costs(results)
    ran = [result for result in results if result.outcome != Outcome.SKIPPED]
    allowed = {pair for pair in pairs(facets.allowed()) if pair[0] not in NO_REFERENCE}
    generated = allowed & set().union(*(pairs(result.facets) for result in ran))
    print(f"generated cases hold {len({op for op, _ in generated})} ONNX ops")
    by_suites = allowed & tried_by_suites(allowed - generated)
    untried = allowed - generated - by_suites
    print(f"of {len(allowed):,} pairs that the schemas allow, generated cases try {len(generated):,}")
    print(f"with the suites, {len(allowed) - len(untried):,} ({1 - len(untried) / len(allowed):.1%})")
    for op, own in groupby(sorted(untried), key=lambda pair: pair[0]):
        print(f"never tried: {op} on {', '.join(dtype for _, dtype in own)}")


if __name__ == "__main__":
    main()
