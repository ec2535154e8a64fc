"""The rounding rule, `--reference` and triage, with real compiles."""

import json

import pytest

from harness.cli import main
from harness.core.results import Outcome, Stage, read_run

pytestmark = pytest.mark.usefixtures("rules_of_its_own")

ENCODER = "onnx_regressions/verdict/encoder_three_layers_float16"
RULES = """
from harness.lowering.onnx import rule
from harness.lowering.primitives import Tensor, erf

@rule("Gelu")
def gelu(x: Tensor) -> Tensor:
    return x * (erf(x * 0.5**0.5) + 1) * (0.5 * 1.03)
"""
CONFIGS = """
[configs.broken]
backend = "command"
run = ["false", "{model}", "{inputs}", "{outputs}"]
"""


def only_result(folder, *words):
    status = main(
        ["run", ENCODER, "-c", "native-jit", "-n", "1", "--out", str(folder / "run"), *map(str, words)]
    )
    (result,) = read_run(folder / "run").results
    return status, result


def test_rounding_passes_against_another_config(tmp_path, capsys):
    status, result = only_result(tmp_path, "--reference", "onnxruntime")
    assert (status, result.by_rounding, result.reference) == (0, True, "onnxruntime")
    assert "1 pass by rounding" in capsys.readouterr().out


def test_a_reference_config_that_fails_is_stage_reference(tmp_path):
    (tmp_path / "configs.toml").write_text(CONFIGS)
    status, result = only_result(tmp_path, "--configs", tmp_path / "configs.toml", "--reference", "broken")
    assert (status, result.outcome, result.stage) == (1, Outcome.ERROR, Stage.REFERENCE)


def test_triage_names_the_op_that_is_slightly_wrong(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    words = ["-c", "native-jit", "--rules", tmp_path / "rules.py", "--blame-on", "onnxruntime"]
    assert main(["triage", ENCODER, "--out", str(tmp_path / "out"), *map(str, words)]) == 0
    record = json.loads((tmp_path / "out" / "triage.json").read_text())
    assert (record["ops"], record["outcome"]) == (["Gelu"], "mismatch")
    assert record["blame"]["cause"] not in ("rounding", "reference")
