import pytest
from sample_runs import info, result

from harness.core.errors import UsageError
from harness.xfail import Expectations

LIST = """
[toolchain]
onnx = "1.24.0"
torch = "2.13.0+cpu"

[[group]]
outcome = "error"
stage = "compile"
signature = "no tiling"
note = "known"
cases = ["broken", "exempt"]

[[group]]
outcome = ["pass", "timeout"]
stage = "run"
cases = ["flaky"]

[[group]]
outcome = "mismatch"
stage = "compare"
architecture = "arm64"
cases = ["arm_only"]

[[group]]
outcome = "pass"
architecture = "aarch64"
cases = ["exempt"]
"""


@pytest.mark.parametrize(
    ("got", "architecture", "verdict", "unexpected"),
    [
        (result("unlisted"), "x86_64", "ok", False),
        (result("unlisted", "compiled"), "x86_64", "ok", False),
        (result("unlisted", "crash"), "x86_64", "new-failure", True),
        (result("broken", "error", "compile", "no tiling"), "x86_64", "expected-failure", False),
        (result("broken", "error", "compile", "reworded"), "x86_64", "changed-signature", False),
        (result("broken", "error", "run", "no tiling"), "x86_64", "changed-failure", True),
        (result("broken", "crash", "compile", "no tiling"), "x86_64", "changed-failure", True),
        (result("broken"), "x86_64", "unexpected-pass", True),
        (result("broken", "compiled"), "x86_64", "unexpected-pass", True),
        (result("broken", "skipped"), "x86_64", "skipped", False),
        (result("broken", "error", config="native-vmvx"), "x86_64", "new-failure", True),
        (result("dynamic/broken", "error", variant="dynamic"), "x86_64", "new-failure", True),
        (result("flaky"), "x86_64", "ok", False),
        (result("flaky", "timeout", "run"), "x86_64", "expected-failure", False),
        (result("flaky", "timeout", "compile"), "x86_64", "changed-failure", True),
        (result("flaky", "mismatch"), "x86_64", "changed-failure", True),
        (result("arm_only", "mismatch"), "x86_64", "new-failure", True),
        (result("arm_only", "mismatch"), "aarch64", "expected-failure", False),
        (result("arm_only", "compiled"), "aarch64", "ok", False),
        (result("exempt"), "aarch64", "ok", False),
        (result("exempt", "error", "compile", "no tiling"), "aarch64", "new-failure", True),
        (result("exempt"), "x86_64", "unexpected-pass", True),
    ],
)
def test_verdicts(lists, got, architecture, verdict, unexpected):
    lists.write(LIST)
    judged = lists.judge(got, architecture)
    assert (judged, judged.unexpected, got.verdict) == (verdict, unexpected, verdict)


def test_with_no_lists_everything_is_expected_to_pass():
    assert Expectations(None).judge(result("a", "error")) == "new-failure"
    assert not Expectations(None).expects_failure("ops", "native-cpu", "ops/a")


def test_explanations_give_both_sides(lists):
    lists.write(LIST)
    expectations = Expectations(lists.folder)
    assert expectations.expects_failure("ops", "native-cpu", "ops/broken")
    assert expectations.explain(result("broken", "crash", "run", "SIGFPE")) == (
        "changed failure\n  expected: error at compile: no tiling\n  got: crash at run: SIGFPE"
    )
    assert expectations.explain(result("broken", "error", "compile", "no tiling")).endswith("(known)")


def test_a_run_on_another_toolchain_says_so(lists):
    lists.write(LIST)
    expectations = Expectations(lists.folder)
    expectations.judge(result("a"))
    assert expectations.toolchain_notes(info(toolchain={"onnx": "1.24.0"})) == []
    (note,) = expectations.toolchain_notes(info(toolchain={"onnx": "1.25.0", "torch": "2.13.0"}))
    assert note == f"{lists.path} was recorded on another toolchain: onnx 1.24.0 (this run: 1.25.0)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[group]]\noutcom = "error"\ncases = []', "outcom.*outcome"),
        ('[[group]]\noutcome = "eror"\ncases = []', "unknown outcome 'eror'.*error"),
        ('[[group]]\ncases = ["a"]', "group 1: 'outcome' is missing"),
        ('[[group]]\noutcome = "error"\ncases = [1]', "'cases' must be"),
        ('[[group]]\noutcome = "error"\ncases = ["a"]\n' * 2, "a is in group 1 and in group 2"),
        ('[group]\noutcome = "error"', r"\[\[group\]\]"),
        ("format = 3\nnovelty = 1", "format 3 is newer .* reads format 2"),
        ("<<<<<<< HEAD", "line 1"),
    ],
)
def test_a_bad_list_names_the_file_and_the_cause(lists, text, message):
    lists.write(text)
    with pytest.raises(UsageError, match=rf"native-cpu\.toml.*{message}"):
        lists.judge(result("a"))
