"""How the report's cost grows with the results of a run, and with the nights of a history.

Times are CPU seconds. In Chromium, if it is found, they are those of the page's process.

python benchmarks/report_scaling.py [results|nights] [--keep DIR]

`nights` writes a year of made-up runs, which takes 3 GB of disk.
"""

from __future__ import annotations

import argparse
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from harness.core.results import Outcome, Result, RunWriter, Stage, current_run_info, read_run
from harness.core.toolchain import COMPILER_PACKAGE
from harness.report import write_report

SIZES = (5_000, 50_000)
REPEATS = 3  # of all but the building of a history
NIGHTS, RESULTS_A_NIGHT, SHARDS = (36, 365), 10_000, 4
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


def write_nights(folder: Path, nights: int) -> Iterator[Path]:
    """Each night 20 results break or are fixed, and 50 flaky ones toss a coin. Every time and size is noisy.

    The compiler has a new release every month, and one night in 20 loses a shard.
    """
    rng = random.Random(1)
    results = list(made_up_results(RESULTS_A_NIGHT))
    failures = [result for result in results if result.outcome.failed]
    first_info = current_run_info([], CONFIGS)
    flaky = rng.sample(range(len(results)), 50)
    for number in range(nights):
        for index in rng.sample(range(len(results)), 20) + [i for i in flaky if rng.random() < 0.5]:
            old = results[index]
            new = (
                Result("", "", Outcome.PASS, Stage.COMPARE, "bench")
                if old.outcome.failed
                else rng.choice(failures)
            )
            results[index] = replace(new, case=old.case, config=old.config, ops=old.ops)
        for result in results:
            result.timings = {
                stage: rng.random() for stage in ("load", "import", "compile", "run", "inference")
            }
            result.peak_memory, result.module_size = rng.randrange(2**27, 2**29), rng.randrange(2**13, 2**14)
            result.dispatches = rng.randrange(1, 9)
        night = folder / str(date(2026, 1, 1) + timedelta(number))
        for shard in range(1 if number % 20 == 10 else 0, SHARDS):
            info = replace(first_info, shard=f"{shard + 1}/{SHARDS}")
            info.toolchain[COMPILER_PACKAGE] = f"3.{number // 28}.0"
            with RunWriter(night / f"shard-{shard + 1}", info, results[shard::SHARDS]) as writer:
                writer.finish()
        yield night


def measure_history(nights: list[Path], out: Path) -> dict[str, float]:
    """The whole of `harness report`, in a process of its own."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-m", "harness", "report", *nights, "--out", out], check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"harness report (s)": seconds, **measure_page(out / "index.html")}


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
    seconds = best_time(lambda: write_report([read_run(folder)], folder))
    return {"read and write (s)": seconds, **measure_page(folder / "index.html")}


def measure_page(file: Path) -> dict[str, float]:
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    return {
        "page size (MB)": file.stat().st_size / 1e6,
        **(measure_in_browser(chromium, file) if chromium else {}),
    }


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


def show(title: str, sizes: tuple[int, int], small: dict[str, float], large: dict[str, float]) -> None:
    print(f"{title:<20}{sizes[0]:>9,}{sizes[1]:>9,}{'ratio':>8}")
    for name in small:
        print(f"{name:<20}{small[name]:>9.2f}{large[name]:>9.2f}{large[name] / small[name]:>8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["results", "nights"], help="default: both")
    parser.add_argument("--keep", type=Path, help="write the runs here, and keep them")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        if args.only != "nights":
            show("results", SIZES, *(measure(folder / str(size), size) for size in SIZES))
        if args.only != "results":
            nights = list(write_nights(folder / "nightly", max(NIGHTS)))
            show("nights", NIGHTS, *(measure_history(nights[:n], folder / f"{n}-nights") for n in NIGHTS))


if __name__ == "__main__":
    main()
