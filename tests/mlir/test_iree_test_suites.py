"""Stand-ins for the folders `torch_ops` and `onnx_models`, in that project's formats."""

import json

import numpy as np
import onnx
import pytest
from mlir_samples import function, generic

from harness.backends.config import configs_for
from harness.cases import discover
from harness.core.errors import SkipCase

TENSOR = "!torch.vtensor<[2],f32>"
URL = "https://example.invalid/expected_result_0.npy"


def config_from(path, **keys):
    path.write_text(
        json.dumps({"config_name": "theirs", "iree_compile_flags": [], "iree_run_module_flags": [], **keys})
    )
    return configs_for([str(path)], [])[0]["theirs"]


def torch_ops_case(folder):
    folder.mkdir(parents=True)
    product = f"%y = torch.aten.mul.Tensor %a, %b : {TENSOR}, {TENSOR} -> {TENSOR}"
    (folder / "test.mlir").write_text(function(f"%a: {TENSOR}, %b: {TENSOR}", TENSOR, product, "product"))
    formula = {"Formula": {"shape": [2], "dtype": "float32", "coeff": 2, "offset": -1}}
    recipe = {
        "function_name": "product",
        "flat_args": [formula] * 2,
        "seed": 3,
        "rtol": 0.01,
        "mode": "compare",
    }
    (folder / "run_module_io.json").write_text(
        json.dumps(recipe | {"expected_output": [{"url": URL, "value": None}]})
    )
    return discover([str(folder)])[0].cases[0]


def test_torch_ops_inputs_and_outputs(tmp_path):
    case = torch_ops_case(tmp_path / "generated" / "AB" / "2xf32")
    np.random.seed(3)
    a, b = ((2 * np.random.rand(2) - 1).astype(np.float32) for _ in range(2))
    subject = case.load()
    np.testing.assert_equal(subject.data_sets[0].inputs, [a, b])
    np.testing.assert_equal(subject.references[0].run([a, b]), [a * b])
    assert "not downloaded" in subject.remarks[0]

    (downloads := tmp_path / "artifacts" / "azure").mkdir(parents=True)
    (downloads / "manifest.json").write_text(json.dumps({URL: "1234.npy"}))
    np.save(downloads / "1234.npy", a * b)
    subject = case.load()
    np.testing.assert_equal(subject.data_sets[0].expected, [a * b])
    assert (subject.tolerance.rtol, subject.remarks) == (0.01, [])


def test_torch_types_around_builtin_ones(case_of):
    text = function(
        f"%a: {TENSOR}",
        TENSOR,
        f"""%t = torch_c.to_builtin_tensor %a : {TENSOR} -> tensor<2xf32>
{generic("%n", ["%t"], "%r = arith.negf %a0 : f32", "tensor<2xf32>")}
%y = torch_c.from_builtin_tensor %n : tensor<2xf32> -> {TENSOR}""",
    )
    assert case_of(text).load().references[0].run([np.float32([1, 2])])[0].tolist() == [-1, -2]


def test_torch_ops_lists_tell_namesakes_apart(tmp_path):
    cases = [torch_ops_case(tmp_path / kind / "2xf32") for kind in ("AB", "ABT")]
    config = config_from(tmp_path / "c.json", skip_run_tests=["ABT/2xf32"], golden_times_ms={"AB/2xf32": 1})
    assert [case.listed_as() in config.lists.not_run for case in cases] == [False, True]


def test_onnx_models(tmp_path, monkeypatch):
    (tests := tmp_path / "tests").mkdir()
    (tests / "tiny_models_test.py").write_text("""
raise SystemExit("this file must not be run")
FOLDER = "zoo/tiny/"
@pytest.mark.parametrize("model", [pytest.param("a/here-1.onnx"), "b/away-1.onnx", "c/other.onnx"])
def test_models(compare_between_iree_and_onnxruntime, model):
    compare_between_iree_and_onnxruntime(model_url=FOLDER + model, artifacts_subdir=FOLDER)
""")
    (linked := tmp_path / "artifacts" / "model_zoo" / "zoo" / "tiny").mkdir(parents=True)
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), linked / "here-1.onnx")
    here, away, other = discover([str(tests)])[0].cases
    assert (here.id, here.load().ops) == ("tests/tiny_models_test/here-1", ["Relu"])
    assert discover([away.target])[0].cases[0].model == "zoo/tiny/b/away-1.onnx"

    def offline(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(SkipCase, match=r"cannot fetch zoo/tiny/b/away-1\.onnx .* no network"):
        away.load()

    test = "tests/tiny_models_test.py::test_models"
    outcomes = {"default": "skip", f"{test}[a/here-1.onnx]": "pass", f"{test}[b/away-1.onnx]": "fail-run"}
    config = config_from(tmp_path / "c.json", tests_and_expected_outcomes=outcomes)
    assert [case.listed_as() in config.lists.skipped for case in (here, away, other)] == [False, False, True]
    assert [case.listed_as() in config.lists.failing_to_run for case in (here, away)] == [False, True]
    assert config.backend.opset_version == 17
