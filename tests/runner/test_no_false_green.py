"""Runs that would be green, or blame the compiler, though they show nothing of it."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx_samples import NEG, model
from sample_runs import result, write_run
from troubled_cases import MlirCase

from harness.backends import get_config
from harness.backends.iree.builds import installed_program
from harness.cli import main, run_folder
from harness.core.errors import UsageError
from harness.core.results import read_run
from harness.report import write_report
from harness.runner import Pool, Settings, Task, resume

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the compilers here are shell scripts")

WORKS = 'for word; do [ "$last" = -o ] && echo module > "$word"; last="$word"; done; exit 0'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/suite.toml").write_text('default_configs = ["native-cpu"]')
    onnx.save(model(NEG), tmp_path / "mine/neg.onnx")
    return tmp_path


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def own_config(folder, keys):
    """It has no device, so that a stand-in for the compiler need not write a real module."""
    (folder / "own.toml").write_text(f'[configs.own]\nextends = "native-cpu"\ndevice = "none"\n{keys}')
    return get_config("own", [folder / "own.toml"])


def refusal(capsys, command):
    assert main(command.split()) == 2
    said = capsys.readouterr()
    assert "as expected" not in said.out
    return said.err


def under_pytest(*words):
    command = [sys.executable, "-m", "pytest", "mine", "--harness-out=out", *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_run_in_which_every_case_is_skipped_exits_2(project, capsys):
    assert "Every case was skipped" in refusal(capsys, "sweep mine --variant constant -n 1")
    done = under_pytest("--harness-variant=constant")
    assert (done.returncode, "Every case was skipped" in done.stdout) == (2, True)


def test_an_option_that_no_case_used_exits_2(project, capsys):
    own_config(project, f'compiler = "{script(project / "compiler", WORKS)}"')
    np.savez("given.npz", x=np.ones((2, 3), np.float32))
    assert main(["run", "mine", "-c", "own.toml", "-n", "1", "--entry", "forward"]) == 0
    assert "--entry has no effect" in capsys.readouterr().out
    said = refusal(capsys, "run mine -c own.toml -n 1 --input given.npz --dim batch=2")
    assert "no case used --dim batch:" in said
    done = under_pytest("--harness-config=own.toml", "--harness-dim=batch=2")
    assert (done.returncode, "no case used --dim batch" in done.stdout) == (2, True)


def test_a_runs_own_folder_holds_no_cases(project, capsys):
    write_run(project / "out", [result("neg", "error")])
    (project / "out/artifacts/native-cpu/neg-0123abcd").mkdir(parents=True)
    (project / "out/artifacts/native-cpu/neg-0123abcd/module.mlir").write_text("func.func @main() { return }")
    assert "out is the output folder of a run" in refusal(capsys, "run out")


def test_an_empty_shard_is_a_finished_run_with_no_earlier_report_beside_it(project):
    nights = [
        write_run(project / name, [result("neg", ops=["Neg"])], day) for day, name in ((1, "a"), (2, "out"))
    ]
    write_report(nights, project / "out")
    assert main(["run", "mine", "--shard", "2/2", "--out", "out"]) == 0
    assert {file.name for file in project.glob("out/[!.]*")} == {"results.jsonl", "run.json"}
    assert (read_run("out").results, read_run("out").info.finished) == ([], True)


def test_a_folder_that_is_in_use_or_cannot_be_written_is_refused(project, capsys):
    write_run(project / "out", [result("earlier")])
    with run_folder.locked(project / "out"):
        assert "out is in use by another run" in refusal(capsys, "run mine --shard 2/2 --out out")
    assert len(read_run("out").results) == 1
    assert "cannot write to" in refusal(capsys, "run mine --shard 2/2 --out mine/neg.onnx/out")


def test_a_compiler_behind_a_variable_is_not_cached_and_the_run_gives_its_version(
    project, capsys, monkeypatch
):
    real = script(
        project / "real", f'[ "$1" = --version ] && echo "IREE compiler version 9.1 @ abc"\n{WORKS}'
    )
    monkeypatch.setenv("REAL_COMPILER", str(real))
    config = own_config(
        project, f"""compiler = "{script(project / "wrapper", 'exec "$REAL_COMPILER" "$@"')}" """
    )
    assert main(["run", "mine", "-c", "own.toml", "-n", "1", "--out", "out"]) == 0
    assert "The compile cache is off for own" in " ".join(capsys.readouterr().out.split())
    assert json.loads((project / "out/run.json").read_text())["toolchain"]["compiler of own"] == "9.1 @ abc"
    tasks = [Task(MlirCase(id="any"), config)]
    digests = resume.task_digests(tasks, Settings())
    script(real, "echo 'error: broken' >&2; exit 1")
    assert resume.task_digests(tasks, Settings()) != digests
    assert main(["run", "mine", "-c", "own.toml", "-n", "1", "--out", "out"]) == 1


@pytest.mark.parametrize(
    ("text", "cached"),
    [
        ('# Ours.\nset -eu\nexec {real} --iree-opt-level=O2 "$@"', True),
        ('exec iree-compile "$@"', False),
        ('exec "$(cat which)" "$@"', False),
        ('exec {real} @more.rsp "$@"', False),
        ('. ./settings\nexec {real} "$@"', False),
        ('exec /usr/bin/env iree-compile "$@"', False),
    ],
)
def test_only_a_script_that_plainly_starts_a_compiler_is_cached(tmp_path, text, cached):
    wrapper = script(tmp_path / "wrapper", text.format(real=installed_program()))
    config = own_config(tmp_path, f'compiler = "{wrapper}"')
    assert (not config.backend.why_not_cached(), bool(config.start().identity())) == (cached, cached)


def test_an_edit_to_a_file_that_the_flags_name_misses_the_cache(tmp_path):
    def identity():
        return own_config(tmp_path, 'flags = ["@flags.rsp"]').start().identity()

    (tmp_path / "flags.rsp").write_text(f"@inner.rsp\n'--substitute=main={tmp_path / 'a kernel'}'")
    (tmp_path / "inner.rsp").write_text("--iree-opt-level=O1")
    (tmp_path / "a kernel").write_text("old")
    seen = [identity(), identity()]
    for name, text in (("inner.rsp", "--iree-opt-level=O2"), ("a kernel", "newer")):
        (tmp_path / name).write_text(text)
        seen.append(identity())
    assert len(set(seen)) == 3
    assert (
        "names a folder" in own_config(tmp_path, f'flags = ["--objects={tmp_path}"]').backend.why_not_cached()
    )


def test_a_fault_of_the_machine_or_of_a_flag_is_no_failure_of_a_case(tmp_path):
    problems = {
        "no space to write a file": "echo 'error: write failed: No space left on device' >&2; exit 1",
        "no space to write a file.*SIGXFSZ": "kill -XFSZ $$",
        "cannot be started": "exec no-such-compiler",
        "refuses a flag.*--iree-fast": "echo \"Unknown command line argument '--iree-fast'.\" >&2; exit 1",
    }
    config = own_config(tmp_path, f'compiler = "{script(tmp_path / "compiler", "")}"')
    with Pool(Settings(out=tmp_path / "out")) as pool:
        for said, text in problems.items():
            script(tmp_path / "compiler", text)
            with pytest.raises(UsageError, match=said):
                pool.run(MlirCase(id="any"), config)
        backend = replace(config.backend, compiler="", flags=("--iree-llvmcpu-target-cpu=Znver4x",))
        with pytest.raises(UsageError, match=r"refuses a flag: 'Znver4x' is not a recognized processor"):
            pool.check_all([Task(MlirCase(id="any"), replace(config, backend=backend))])
        (tmp_path / "out/artifacts/native-cpu").write_text("in the way")
        with pytest.raises(UsageError, match=r"cannot write .*artifacts"):
            pool.run(MlirCase(id="any"), "native-cpu")
