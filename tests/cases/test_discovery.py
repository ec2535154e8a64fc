import codecs
import pickle
import subprocess
import sys

import onnx
import pytest
from onnx_samples import NEG, cases, model

from harness.cases import CaseOptions, discover
from harness.core.case import Tolerance
from harness.core.errors import UsageError
from harness.formats.onnx.folders import write_case_folder

SUITE = """format = 1
default_configs = ["native-vmvx"]
rules = ["rules.py", "acme.rules"]

[[tolerance]]
cases = ["b*"]
rtol = 0.01
reason = "très coarse"
"""


def save(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model(NEG), path)
    return path


def make_suite(folder, text=SUITE):
    save(folder / "a.onnx")
    write_case_folder(folder / "more" / "b.v2", model(NEG))
    (folder / "rules.py").touch()
    (folder / "suite.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def ids(*targets, **options):
    return [case.id for case in cases(*targets, **options)]


@pytest.mark.parametrize(
    "text", [SUITE.encode(), codecs.BOM_UTF8 + SUITE.replace("\n", "\r\n").encode(), SUITE.encode("utf-16")]
)
def test_a_users_suite(workdir, text):
    folder = make_suite(workdir / "mine", text)
    (found,) = discover(["mine"], CaseOptions())
    assert (found.suite, found.default_configs, found.xfail_dir) == (
        "mine",
        ["native-vmvx"],
        folder / "xfail",
    )
    assert found.rules == [str(folder / "rules.py"), "acme.rules"]
    assert {case.id: case.tolerance for case in found.cases} == {
        "mine/a": None,
        "mine/more/b.v2": Tolerance(0.01, None, "très coarse"),
    }
    for case in found.cases:
        assert cases(case.target) == [pickle.loads(pickle.dumps(case))]


def test_the_command_line_tolerance_wins(workdir):
    assert {case.tolerance.atol for case in cases(make_suite(workdir / "mine"), atol=0.5)} == {0.5}


def test_a_checkouts_suite_comes_before_the_built_in_one(workdir, monkeypatch):
    make_suite(workdir / "suites" / "onnx_node")
    monkeypatch.chdir(workdir / "suites" / "onnx_node" / "more")
    (found,) = discover(["onnx_node"], CaseOptions())
    assert (len(found.cases), found.xfail_dir) == (2, workdir / "xfail")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("default_configs", "default_config", "did you mean 'default_configs'"),
        ("rtol", "rtoll", "did you mean 'rtol'"),
        ('reason = "très coarse"', "", "needs a 'reason'"),
        ("0.01", "nan", "finite number"),
        ("0.01", '"0.01"', "finite number"),
        ("format = 1", "format = 2", "reads format 1"),
        ("format = 1", "format = ", "not valid TOML"),
        ("rules.py", "other.py", "'other.py' is not in"),
        ("[[tolerance]]", '[[source]]\nkind = "onnx_node"\n[[tolerance]]', "did you mean 'onnx-node'"),
        ("[[tolerance]]", '[[source]]\nknid = "onnx-node"\n[[tolerance]]', "did you mean 'kind'"),
    ],
)
def test_a_bad_suite_file(workdir, old, new, message):
    with pytest.raises(UsageError, match=rf"suite\.toml.*{message}"):
        cases(make_suite(workdir / "mine", SUITE.replace(old, new)))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("onnx_regresions", {}, "did you mean 'onnx_regressions'"),
        ("onnx_regressions/onnx/gru_final_state", {}, "did you mean 'onnx/gru_final_state_only'"),
        ("modle.onnx", {}, "did you mean 'model.onnx'"),
        ("empty", {}, "holds no cases"),
        ("notes.txt", {}, "not a kind of file"),
        ("model.onnx", {"variants": ("dynamc",)}, "did you mean 'dynamic'"),
        ("model.onnx", {"inputs": {"x": "absent.npy"}}, "no such file"),
        ("model.onnx", {"rtol": float("nan")}, "finite"),
    ],
)
def test_a_bad_target(workdir, target, options, message):
    save(workdir / "model.onnx")
    (workdir / "empty").mkdir()
    (workdir / "notes.txt").touch()
    with pytest.raises(UsageError, match=message):
        cases(target, **options)


def test_namesakes_get_different_ids(workdir):
    one, two = save(workdir / "one" / "net.onnx"), save(workdir / "two" / "net.onnx")
    (workdir / "one" / "net.mlir").touch()
    assert ids(one, one) == ["net"]
    assert ids(one, two) == ["one/net", "two/net"]
    assert ids("one") == ["one/mlir/net", "one/onnx/net"]


def test_a_runs_output_and_link_loops_hold_no_cases(workdir):
    save(workdir / "all" / "a.onnx")
    save(workdir / "all" / "out" / "kept.onnx")
    for name in ("run.json", "results.jsonl"):
        (workdir / "all" / "out" / name).touch()
    (workdir / "all" / "again").symlink_to(workdir / "all")
    assert ids("all") == ["all/a"]


def test_a_sample_is_fixed_and_nested():
    small, large = ids("onnx_regressions", sample=4), ids("onnx_regressions", sample=9)
    assert (len(small), len(large)) == (4, 9)
    assert set(small) < set(large)


def test_listing_imports_nothing_heavy():
    code = "import sys; from harness.cases import discover; discover(['onnx_node']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"onnx", "numpy", "torch", "iree"} & set(loaded.split())
