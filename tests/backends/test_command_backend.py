"""The `command` kind: what the program is given, and that nothing but its right answer passes."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest
from onnx_samples import NEG, cases, model, stored_case

from harness.cli import main
from harness.core.errors import UsageError
from harness.runner import Pool, Settings

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the programs here are shell scripts")

X = np.array([[1, -2, 3], [-4, 6, 0]], np.float32)
SAME = "(float[2,3] x) => (float[2,3] y) { y = Identity(x) }"
COPY = 'cp "$2/input_0.npy" "$3/output_0.npy"'
FIELDS = ["{model}", "{inputs}", "{outputs}"]


@pytest.fixture
def script(config, tmp_path):
    """A config whose program lies beside its file, and is named without a folder."""

    def make(text, *words):
        (tmp_path / "settings/tool").write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "settings/tool").chmod(0o755)
        return config(backend="command", run=["tool", *FIELDS, *words])

    return make


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("float", np.array(2, np.float32)),
        ("float[0]", np.zeros(0, np.float32)),
        ("string[2]", np.array(["é", "a b"], object)),
        ("bfloat16[2,3]", X.astype(ml_dtypes.bfloat16)),
        ("float8e5m2[2,3]", X.astype(ml_dtypes.float8_e5m2)),
        ("int4[2,3]", X.astype(ml_dtypes.int4)),
    ],
)
def test_values_go_through_files_unchanged(pool, script, declared, value):
    result = pool.run(stored_case(SAME.replace("float[2,3]", declared), ([value], [value])), script(COPY))
    assert result.outcome == "pass", result.message


def test_a_sequence_is_skipped(pool, script):
    case = stored_case(SAME.replace("float[2,3]", "seq(float[2,3])"), ([[X]], [[X]]))
    result = pool.run(case, script(COPY))
    assert (result.outcome, "sequence" in result.message) == ("skipped", True)


@pytest.mark.parametrize(
    ("text", "outcome", "signature"),
    [
        ("true", "error", "an output file is missing"),
        (f'{COPY}; cp "$3/output_0.npy" "$3/output_1.npy"', "error", "an output file too many"),
        ('echo text > "$3/output_0.npy"', "error", "an output file cannot be read"),
        ('head -c 140 "$2/input_0.npy" > "$3/output_0.npy"', "error", "an output file cannot be read"),
        (
            f"{COPY}; echo \"no 'Identity' for 'x'\" >&2; exit 3",
            "error",
            "exit status 3: no Identity for '_'",
        ),
        (f"{COPY}; kill -SEGV $$", "crash", "SIGSEGV"),
        ("kill -KILL $$", "crash", "SIGKILL"),
        # It answers the first data set only, and the second expects the same.
        (f'[ -e "$0.ran" ] || {COPY}; touch "$0.ran"', "error", "an output file is missing"),
    ],
)
def test_a_program_that_goes_wrong_never_passes(pool, script, text, outcome, signature):
    result = pool.run(stored_case(SAME, ([X], [X]), ([X], [X])), script(text))
    assert (result.outcome, result.stage, result.fault.signature) == (outcome, "run", signature)


def test_a_program_that_hangs_is_a_timeout_and_is_ended(script, tmp_path):
    hangs = script(f'echo $$ > "{tmp_path}/pid"; exec sleep 600')
    with Pool(Settings(jobs=1, cache=False, timeout=4, confirm=False)) as pool:
        result = pool.run(stored_case(SAME, ([X], [X])), hangs)
    assert (result.outcome, result.stage) == ("timeout", "run")
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("wrong", [X.astype(np.float64), X.view(np.int32), X.view("V4")])
def test_an_output_is_not_converted(pool, script, tmp_path, wrong):
    np.save(tmp_path / "answer.npy", wrong)
    result = pool.run(stored_case(SAME, ([X], [X])), script(f'cp "{tmp_path}/answer.npy" "$3/output_0.npy"'))
    assert (result.outcome, result.fault.signature) == ("mismatch", "wrong dtype")


def test_the_program_gets_its_words_as_typed_and_no_expected_output(pool, script, tmp_path):
    [case] = cases(_folder_with_external_data(tmp_path / "case"))
    seen = tmp_path / "seen"
    look = 'ls -A "$(dirname "$1")" "$2" "$3" | grep -v -e : -e "^$" | sort; shift 3; printf "%s\\n" "$@"'
    words = ["a b; $HOME *", '{"k": {x}}', "{{other}}"]
    pool.run(case, script(f'({look}) > "{seen}"', *words, "--out={outputs}/x"))
    *lines, last = seen.read_text().splitlines()
    assert lines == ["input_0.npy", "model.data", "model.onnx", *words]
    assert last.startswith("--out=/") and last.endswith("/outputs/x")


def _folder_with_external_data(folder):
    (folder / "test_data_set_0").mkdir(parents=True)
    proto = model("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    onnx.save(proto, folder / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    for name, value in (("input_0", X), ("output_0", 2 * X)):
        onnx.save_tensor(onnx.numpy_helper.from_array(value), folder / f"test_data_set_0/{name}.pb")
    return folder


def shell(command, folder):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = {**os.environ, "PATH": path}
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("bfloat16", ml_dtypes.bfloat16)])
def test_a_mismatch_leaves_a_command_that_fails_until_the_program_is_right(pool, out, script, name, dtype):
    zeros, x = np.zeros_like(X, dtype), X.astype(dtype)
    case = stored_case(NEG.replace("float", name), ([zeros], [zeros]), ([x], [-x]))
    result = pool.run(case, script(COPY))
    assert result.outcome == "mismatch"
    done = shell(result.reproduce, out)
    assert (done.returncode, "Mismatched elements" in done.stderr) == (1, True)
    assert np.load(out / result.artifacts / "outputs/output_0.npy").tobytes() == x.tobytes()
    script('cp "$2/../expected/output_0.npy" "$3"')
    assert shell(result.reproduce, out).returncode == 0


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (["./absent"], "'./absent' is not there"),
        (["my.toml"], "is not executable"),
        ([], "must be a program"),
        ("tool {model}", "must be a list"),
    ],
)
def test_a_bad_command_is_a_usage_error(config, run, message):
    with pytest.raises(UsageError, match=f"my.toml.*{message}"):
        config(backend="command", run=run)


WRONG_IN_ONE_OP = """
import sys
import numpy as np, onnx

graph = onnx.load(sys.argv[1]).graph
ops = {"Neg": np.negative, "Sin": np.sin, "Add": np.add, "Tanh": np.tanh, "Atan": np.tanh}
values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
values |= {value.name: np.load(f"{sys.argv[2]}/input_{i}.npy") for i, value in enumerate(graph.input)}
for node in graph.node:
    values[node.output[0]] = ops[node.op_type](*(values[name] for name in node.input))
for i, value in enumerate(graph.output):
    np.save(f"{sys.argv[3]}/output_{i}.npy", values[value.name])
"""


def test_triage_brings_100_nodes_down_to_the_wrong_op(config, tmp_path):
    (tmp_path / "settings/interpreter.py").write_text(WRONG_IN_ONE_OP)
    config(backend="command", run=[sys.executable, "interpreter.py", *FIELDS])
    nodes = [f"v{i + 1} = Neg(v{i})" for i in range(100)]
    for i in range(0, 100, 9):  # an even number of Neg between two, so that nothing cancels
        nodes[i] = f"v{i + 1} = Sin(v{i})" if i in (18, 45) else f"v{i + 1} = Add(v{i}, v0)"
    for name, op in (("right", "Tanh"), ("wrong", "Atan")):
        nodes[61] = f"v62 = {op}(v61)"
        onnx.save(model(f"(float[4,8] v0) => (float[4,8] v100) {{ {' '.join(nodes)} }}"), f"{name}.onnx")
    options = ["-c", "settings/my.toml", "--timeout", "600"]
    assert main(["run", "right.onnx", *options, "-n", "1", "--out", "right"]) == 0
    assert main(["triage", "wrong.onnx", *options, "--blame-on", "onnxruntime", "--out", "triage"]) == 0
    found = json.loads((tmp_path / "triage/triage.json").read_text())
    assert (found["outcome"], found["original_nodes"], found["minimal"]) == ("mismatch", 100, True)
    assert [node["op"] for node in found["nodes"]] == ["Atan"]
    assert found["blame"]["cause"] == "compiler"
    (tmp_path / "settings/my.toml").unlink()
    assert "1 of 1 result unexpected" in shell(f"{found['rerun']} -n 1", tmp_path / "triage").stdout
    assert "Mismatched elements" in shell("triage/repro.sh", tmp_path).stderr
    got, expected = (np.load(f"triage/repro/{name}/output_0.npy") for name in ("outputs", "expected"))
    assert not np.allclose(got, expected, rtol=1e-4, atol=0)
