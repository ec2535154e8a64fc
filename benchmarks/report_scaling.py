"""How the report's cost grows from 5,000 to 50,000 results: writing it, and using it in Chromium if found.

Times are CPU seconds, the best of three. In Chromium they are those of the page's process.

python benchmarks/report_scaling.py [--keep DIR]
"""

from __future__ import annotations

import argparse
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness.core.results import Outcome, Result, RunWriter, Stage, current_run_info, read_run
from harness.report import write_report

SIZES = (5_000, 50_000)
REPEATS = 3
CONFIGS = {
    "native-cpu": {"frontend": "native", "target": "llvm-cpu"},
    "native-cpu-o3": {"frontend": "native", "target": "llvm-cpu-o3"},
    "native-vmvx": {"frontend": "native", "target": "vmvx"},
    "upstream-cpu": {"frontend": "upstream", "target": "llvm-cpu"},
}
OPS = [f"Op{number}" for number in range(200)] + [f"aten.op{number}" for number in range(300)]
FAILURES = [
    (Outcome.ERROR, Stage.COMPILE),
    (Outcome.MISMATCH, Stage.COMPARE),
    (Outcome.UNSUPPORTED, Stage.IMPORT),
]
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def made_up_results(size: int) -> Iterator[Result]:
    """A quarter fail, each with its own message of about 600 characters and its own command."""
    rng = random.Random(0)
    for number in range(size // len(CONFIGS)):
        ops = rng.sample(OPS, 3)
        for config in CONFIGS:
            result = Result(f"bench/test_{number}", config, Outcome.PASS, Stage.COMPARE, "bench", ops=ops)
            result.timings = {stage: rng.random() for stage in ("load", "import", "compile", "run")}
            result.max_error, result.peak_memory = rng.random() * 1e-6, rng.randrange(2**27, 2**29)
            if rng.random() < 0.25:
                result.outcome, result.stage = rng.choice(FAILURES)
                result.signature = f"failed to legalize operation '{ops[0]}'"
                result.message = f"test_{number}.mlir:4:10: error: {result.signature} on {config}\n" * 7
                result.reproduce = f"iree-compile artifacts/{config}/test_{number}/input.mlir -o module.vmfb"
            yield result


def best_time(action: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        action()
        return time.process_time() - start

    return min(once() for _ in range(REPEATS))


def measure(folder: Path, size: int) -> dict[str, float]:
    with RunWriter(folder, current_run_info([], CONFIGS)) as writer:
        for result in made_up_results(size):
            writer.write(result)
        writer.finish()
    figures = {"read and write (s)": best_time(lambda: write_report([read_run(folder)], folder))}
    figures["page size (MB)"] = (folder / "index.html").stat().st_size / 1e6
    if chromium := shutil.which("chromium") or shutil.which("google-chrome"):
        figures |= measure_in_browser(chromium, folder / "index.html")
    return figures


def measure_in_browser(chromium: str, file: Path) -> dict[str, float]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        opening, searching = zip(*(visit(browser, file) for _ in range(REPEATS)), strict=True)
    return {"open (s)": min(opening), "first search (s)": min(searching)}


def visit(browser: Any, file: Path) -> tuple[float, float]:
    """The time to open the page afresh, and for the first search, which also parses the messages."""
    page = browser.new_page()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")

    def clock() -> float:
        page.evaluate("new Promise(requestAnimationFrame)")
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

    page.goto(file.resolve().as_uri(), timeout=0)
    opened = clock()
    page.fill("#search", "legalize op17")
    searched = clock()
    page.close()
    return opened, searched - opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="write the runs here, and keep them")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (measure((keep or Path(scratch)) / str(size), size) for size in SIZES)
    print(f"{'results':<20}{SIZES[0]:>9,}{SIZES[1]:>9,}{'ratio':>8}")
    for name in small:
        print(f"{name:<20}{small[name]:>9.2f}{large[name]:>9.2f}{large[name] / small[name]:>8.1f}")


if __name__ == "__main__":
    main()
