import pytest
from troubled_cases import MlirCase

from harness.backends import get_config, load_configs
from harness.backends.config import configs_for
from harness.cases import Selection
from harness.cli.checkup import check_versions, installed_versions
from harness.cli.plan import Plan, keyword_filter
from harness.core.errors import UsageError
from harness.core.results import Outcome, Result, Stage
from harness.runner import Pool


def test_a_config_extends_another_and_its_flags_win(tmp_path):
    file = tmp_path / "configs.toml"
    text = '[configs.host]\r\nextends = "native-cpu"\r\nflags = ["--iree-llvmcpu-target-cpu=host"]\r\n'
    file.write_bytes(text.encode("utf-8-sig"))
    host, base = get_config("host", [file]), get_config("native-cpu")
    assert [flag for flag in host.backend.all_flags if "target-cpu" in flag] == [
        "--iree-llvmcpu-target-cpu=host"
    ]
    assert len(host.backend.all_flags) == len(base.backend.all_flags)
    assert host.describe()["frontend"] == base.describe()["frontend"]
    assert host.describe()["target"] != base.describe()["target"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[configs.a]\nextends = "native-cpu"\nflag = []', "did you mean 'flags'"),
        ('[config.a]\nextends = "native-cpu"', "did you mean 'configs'"),
        ('[configs.a]\nextends = "nativecpu"', "did you mean 'native-cpu'"),
        ('[configs.a]\nextends = "native-cpu"\nflags = "-O3"', "must be a list"),
        ('[configs.a]\nextends = "native-cpu"\ncompiler = "./absent"', "is not there"),
        ('[configs.a]\nfrontend = "native"', "either extends, or frontend and target"),
        ('[configs.a]\nfrontend = "upstream"\ntarget = "jit"', "no upstream frontend"),
        ('[configs.native-cpu]\nextends = "native-cpu"', "is taken"),
        ('[configs."../a"]\nextends = "native-cpu"', "becomes a file name"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, message):
    file = tmp_path / "configs.toml"
    file.write_text(text)
    with pytest.raises(UsageError, match=message) as caught:
        load_configs([file])
    assert str(file) in str(caught.value)


def test_a_config_of_iree_test_suites_brings_its_skips_and_expected_failures(tmp_path):
    file = tmp_path / "cpu.json"
    file.write_text("""{
        config_name: "cpu", // JSON5
        iree_compile_flags: ["--iree-hal-target-backends=vmvx"],
        iree_run_module_flags: ["--device=local-sync"],
        skip_compile_tests: ["generated/skipped"],
        skip_run_tests: ["generated/not_run"],
        expected_compile_failures: ["generated/refused"],
    }""")
    plan = Plan(*configs_for([str(file)], []))
    cases = [MlirCase(id=f"generated/{name}") for name in ("skipped", "not_run", "refused")]
    tasks = plan.add(Selection("", cases, [], None, []))
    with Pool() as pool:
        assert [result.outcome for result in pool.run_all(tasks[:2])] == ["skipped", "compiled"]
    endings = [
        (Outcome.ERROR, Stage.COMPILE),
        (Outcome.MISMATCH, Stage.COMPARE),
        (Outcome.PASS, Stage.COMPARE),
    ]
    verdicts = [plan.judge(Result("generated/refused", "cpu", *ending)) for ending in endings]
    assert verdicts == ["expected-failure", "changed-failure", "unexpected-pass"]


@pytest.mark.parametrize(
    ("expression", "kept"),
    [
        ("ABS", ["abs", "abs_neg"]),
        ("abs and not neg", ["abs"]),
        ("not (abs or x)", ["it's"]),
        ("it's", ["it's"]),
    ],
)
def test_keywords(expression, kept):
    assert list(filter(keyword_filter(expression), ["abs", "abs_neg", "it's"])) == kept


@pytest.mark.parametrize("expression", ["abs neg", "abs and", "(abs", "()", "abs (neg)", "abs not neg"])
def test_a_malformed_keyword_expression_is_refused(expression):
    with pytest.raises(UsageError):
        keyword_filter(expression)


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ({"iree-base-compiler": "3.14.0", "iree-base-runtime": "3.12.0"}, "iree-base-runtime==3.14.0"),
        ({"iree-compiler": "20241104.1068"}, "pip uninstall iree-compiler"),
        ({"onnx": "1.2.0"}, "pip install 'onnx"),
        ({"onnxruntime": None}, "pip install 'onnxruntime"),
    ],
)
def test_doctor_gives_the_fix(change, fix):
    versions = {name: version for name, version in (installed_versions() | change).items() if version}
    [problem] = (finding for finding in check_versions(versions) if finding.level == "PROBLEM")
    assert fix in problem.fix
