"""`harness bisect` on real faults of IREE, and on compilers that are scripts."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from troubled_cases import LATE_FAILURE, POWER_BETWEEN_PRODUCTS, MlirCase, adding

from harness.backends import get_config
from harness.backends.iree.builds import installed_program
from harness.bisect import hunts
from harness.bisect.trials import Trials
from harness.cli import main
from harness.runner import Pool

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the compilers here are shell scripts")

FAILS = 'echo "error: {}" >&2; exit 1'
COMPILES = 'for word; do [ "$last" = -o ] && echo module > "$word"; last="$word"; done; exit 0'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("idle.mlir").write_text("func.func @main() { return }")


def script(name, body):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)


def bisect(*words):
    status = main(["bisect", *words, "--out", "out"])
    return status, json.loads(Path("out/bisect.json").read_text())


def test_the_option_of_an_optimisation_level_is_found_among_twelve_flags():
    harmless = [f"--iree-opt-const-expr-max-size-increase-threshold={1 << 20}", "--iree-opt-const-eval=false"]
    harmless += [
        f"--iree-llvmcpu-{name}" for name in ("debug-symbols=false", "loop-unrolling", "loop-interleaving")
    ]
    harmless += [
        f"--iree-vm-bytecode-module-{name}"
        for name in ("output-format=flatbuffer-binary", "strip-source-map", "strip-debug-ops")
    ]
    harmless += [
        "--iree-hal-executable-debug-level=1",
        "--iree-vm-emit-polyglot-zip=false",
        "--iree-vm-target-index-bits=64",
    ]
    flags = json.dumps([*harmless[:6], "--iree-opt-level=O3", *harmless[6:]])
    Path("my.toml").write_text(f'[configs.fast]\nextends = "native-cpu"\nflags = {flags}')
    case = "onnx_node/test_reduce_log_sum_exp_float16_large_sum"
    culprit = "--iree-dispatch-creation-enable-aggressive-fusion=true"
    status, found = bisect(case, "--good", "native-cpu", "--bad", "fast", "--configs", "my.toml")
    assert (status, found["culprit"]) == (0, [culprit])
    assert len(found["changes"]) == 12 and found["checks"] <= 10
    assert culprit in Path("out/bisect.md").read_text()


def test_a_pair_is_found_and_another_failure_is_not_taken_for_it():
    pair, other = FAILS.format("the pair"), FAILS.format("another")
    script("compiler", f'case "$*" in *--b*--e*) {pair};; *--c*) {other};; esac; {COMPILES}')
    Path("my.toml").write_text(
        '[configs.good]\nextends = "native-cpu"\ncompiler = "./compiler"\n'
        '[configs.bad]\nextends = "good"\nflags = ["--a", "--b", "--c", "--d", "--e", "--f"]'
    )
    status, found = bisect("idle.mlir", "--good", "good", "--bad", "bad", "--configs", "my.toml")
    assert (status, found["culprit"]) == (0, ["--b", "--e"])
    status, found = bisect("idle.mlir", "--good", "bad", "--bad", "good", "--configs", "my.toml")
    assert (status, found["culprit"], found["summary"]) == (1, None, "It does not fail on good.")


def publish(release, compiler):
    """Wheels in a folder that pip takes for its index. With no compiler, the wheel is damaged."""
    Path("index").mkdir(exist_ok=True)
    programs = {"compiler": "compiler/_mlir_libs/iree-compile", "runtime": "_runtime_libs/iree-run-module"}
    for part, program in programs.items():
        name = f"iree_base_{part}-{release}"
        with zipfile.ZipFile(f"index/{name}-py3-none-any.whl", "w") as wheel:
            if compiler:
                entry = zipfile.ZipInfo(f"iree/{program}")
                entry.external_attr = 0o100755 << 16
                wheel.writestr(entry, f"#!/bin/sh\n{compiler}\n")
                metadata = f"Metadata-Version: 2.1\nName: iree-base-{part}\nVersion: {release}\n"
                wheel.writestr(f"{name}.dist-info/METADATA", metadata)
                wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
                wheel.writestr(f"{name}.dist-info/RECORD", "")


def test_releases_are_installed_once_and_those_that_cannot_tell_are_skipped(monkeypatch, capsys):
    monkeypatch.setenv("HARNESS_CACHE_DIR", os.path.abspath("cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", os.path.abspath("index"))
    broken = FAILS.format("the regression")
    for minor, compiler in enumerate([COMPILES, COMPILES, "", COMPILES, broken], start=7):
        publish(f"3.{minor}.0", compiler)
    status, found = bisect("idle.mlir", "--good", "3.7", "--bad", "3.11", "-c", "native-cpu")
    assert (status, found["culprit"], found["last_good"]) == (0, "3.11.0", "3.10.0")
    assert [step["tried"] for step in found["steps"] if step["answer"] == "skip"] == ["3.9.0"]
    publish("3.7.0", "")  # it is in the cache by now
    publish("3.11.0", "")
    assert bisect("idle.mlir", "--good", "3.10", "--bad", "3.11", "-c", "native-cpu")[0] == 0
    assert main(["bisect", "idle.mlir", "--good", "3.7", "--bad", "3.12", "-c", "native-cpu"]) == 2
    assert "has no iree-base-compiler 3.12" in capsys.readouterr().err


def test_the_failing_pass_comes_with_its_input_and_a_command_that_shows_it():
    Path("late.mlir").write_text(LATE_FAILURE)
    status, found = bisect("late.mlir", "-c", "native-cpu")
    assert (status, found["culprit"]) == (0, "iree-convert-to-llvm")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        found["commands"],
        shell=True,
        cwd="out",
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode and "math.ipowi" in done.stderr


def test_wrong_numbers_are_traced_to_a_phase_and_a_dispatch():
    x = np.float32([[-2, 1], [1, -3]])
    case = MlirCase(id="power", text=POWER_BETWEEN_PRODUCTS, data=(x, np.square(x @ x) @ x))
    with Pool() as pool:
        found = hunts.by_pass(Trials(case, get_config("native-cpu"), pool.run), None, Path(), Path(), 60)
    assert (found.culprit, found.details["last_good"], found.details["finished_by"]) == (
        "end",
        "stream",
        "VMVX",
    )
    assert found.details["dispatch"].startswith("main_dispatch_1_")


def test_a_commit_is_judged_on_the_recorded_failure_only():
    Path("my.toml").write_text('[configs.build]\nextends = "native-cpu"\ncompiler = "./compiler"')
    script("compiler", FAILS.format("the regression in %12"))
    assert main(["run", "idle.mlir", "-c", "my.toml", "--out", "run"]) == 1
    commits = {
        FAILS.format("the regression in %7"): 1,
        COMPILES: 0,
        FAILS.format("another"): 125,
        "kill -SEGV $$": 125,
    }
    for compiler, status in commits.items():
        script("compiler", compiler)
        assert main(["bisect", "idle.mlir", "-c", "my.toml", "--same-as", "run"]) == status
    assert main(["bisect", "idle.mlir", "-c", "my.toml", "--same-as", "no-such-run"]) == 128


def test_a_config_can_run_its_modules_with_a_program():
    Path("my.toml").write_text(
        f'[configs.own]\nextends = "native-vmvx"\nruntime = "{installed_program("iree-run-module")}"'
    )
    with Pool() as pool:
        config = get_config("own", [Path("my.toml")])
        assert pool.run(MlirCase(id="right", text=adding(3), expected=(3,)), config).outcome == "pass"
        assert pool.run(MlirCase(id="wrong", text=adding(3), expected=(4,)), config).outcome == "mismatch"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--good native-cpu", "give two configs"),
        ("--good 3.8 --bad 3.14", "with -c CONFIG"),
        ("--good native-cpu --bad native-cpu", "the same flags"),
        ("--good native-cpu --bad native-cpi", "did you mean 'native-cpu'"),
        ("-c native-jit", "no flags, releases or passes"),
    ],
)
def test_bad_usage_exits_2(words, message, capsys):
    assert main(["bisect", "idle.mlir", *words.split()]) == 2
    assert message in capsys.readouterr().err
