"""onnxruntime, OpenVINO and `onnx-backend`: every kind of value gets through, and refusals are told apart."""

import subprocess
import sys
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_samples import NEG, cases, model, stored_case

from harness.backends import get_config
from harness.core.errors import UsageError

needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="the extra 'openvino' is not installed")
runtimes = pytest.mark.parametrize("name", ["onnxruntime", pytest.param("openvino", marks=needs_openvino)])
X = np.array([[1, -2, 3], [-4, 6, 0]], np.float32)


@runtimes
@pytest.mark.parametrize(
    ("dtype", "onnx_name"),
    [
        ("bfloat16", "BFLOAT16"),
        ("float8_e4m3fn", "FLOAT8E4M3FN"),
        ("float8_e5m2", "FLOAT8E5M2"),
        ("int4", "INT4"),
    ],
)
def test_narrow_types_go_in_and_come_out(pool, name, dtype, onnx_name):
    narrow, code = onnx_name.lower(), getattr(onnx.TensorProto, onnx_name)
    graph = f"""({narrow}[5] a, float[5] b) => (float[5] c, {narrow}[5] d)
        {{ c = Cast <to = 1> (a) d = Cast <to = {code}> (b) }}"""
    a, b, dtype = X.ravel()[:5], X.ravel()[1:], getattr(ml_dtypes, dtype)
    result = pool.run(stored_case(graph, ([a.astype(dtype), b], [a, b.astype(dtype)])), get_config(name))
    assert result.outcome == "pass", result.message


@runtimes
def test_scalars_unused_inputs_and_renamed_inputs_keep_their_places(pool, name):
    graph = """(float[2,3] unused, float s, float[2,3] x) => (float[2,3] y, float t)
        { t = Neg(s) y = Dropout(x) }"""
    s = np.array(2, np.float32)
    result = pool.run(stored_case(graph, ([X + 1, s, X], [X, np.array(-s)])), get_config(name))
    assert result.outcome == "pass", result.message


@runtimes
def test_external_data_is_found(pool, name, tmp_path):
    proto = model("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    [case] = cases(tmp_path / "m.onnx")
    assert pool.run(case, get_config(name)).outcome == "pass"


@runtimes
def test_an_op_that_is_lacking_is_unsupported(pool, name):
    graph = "(float[2,3] x) => (float[2,3] y) { y = com.acme.Gate(x) }"
    result = pool.run(stored_case(graph, ([X], [X]), domains=', "com.acme": 1'), get_config(name))
    assert (result.outcome, result.stage) == ("unsupported", "compile")
    assert result.fault.op.endswith("Gate")


@runtimes
def test_a_wrong_answer_leaves_a_case_that_fails_again(pool, out, name):
    result = pool.run(stored_case(NEG, ([X], [-X]), ([X + 1], [X])), get_config(name))
    assert result.outcome == "mismatch"
    [kept] = cases(out / result.artifacts)
    assert pool.run(kept, get_config(name)).outcome == "mismatch"


def test_onnxruntime_passes_strings_sequences_and_optionals(pool):
    graph = """(string[2] a, seq(float[2,3]) s, float[2,3] x, optional(float[2,3]) o)
        => (string[2] b, seq(float[2,3]) t, bool has)
        { b = StringConcat(a, a) t = SequenceInsert(s, x) has = OptionalHasElement(o) }"""
    words = np.array(["é", "ab"], object)
    data = [words, [X], -X, None], [words + words, [X, -X], np.array(False)]
    result = pool.run(stored_case(graph, data), get_config("onnxruntime"))
    assert result.outcome == "pass", result.message


def test_a_pytorch_case_is_exported_for_an_onnx_backend(pool, tmp_path):
    pytest.importorskip("onnxscript")
    (tmp_path / "mine.py").write_text(
        "import torch\nfrom harness.cases.torch import case\n\n"
        "@case(torch.randn(2, 3))\ndef squash(x):\n    return x.tanh() * 2\n"
    )
    [case] = cases(tmp_path / "mine.py")
    result = pool.run(case, get_config("onnxruntime"))
    assert (result.outcome, "torch" in result.reference.lower()) == ("pass", True), result.message


def test_an_onnxruntime_signature_has_the_op_and_no_names(pool):
    signatures = set()
    for name, index in (("a", 7), ("b", 9)):
        graph = f"(float[2,3] x, int64[1] i) => (float[1,3] y) {{ [{name}] y = Gather(x, i) }}"
        result = pool.run(stored_case(graph, ([X, np.array([index])], [X[:1]])), get_config("onnxruntime"))
        assert (result.outcome, result.stage, result.fault.node) == ("error", "run", name)
        signatures.add(result.signature)
    [signature] = signatures
    assert signature.startswith("Gather: indices element out of data bounds")


@needs_openvino
def test_openvino_is_loaded_without_its_telemetry():
    code = """import sys
sys.modules["openvino_telemetry"] = type(sys)("stand-in")  # so that this test cannot send anything
from harness.backends import get_config
get_config("openvino").start()
print("openvino" in sys.modules, [name for name in sys.modules if name.startswith("openvino.tools.ovc")])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True []"


def test_a_missing_extra_says_what_to_install(pool, monkeypatch):
    monkeypatch.setattr("harness.core.backend.find_spec", lambda name: None)
    result = pool.run(stored_case(NEG, ([X], [-X])), get_config("openvino"))
    assert result.outcome == "skipped"
    assert "pip install '.[openvino]'" in result.message


API = """
def prepare(model):
    return Prepared(model.graph.node[0].op_type)

class Prepared:
    def __init__(self, op):
        if op == "Erf":
            raise NotImplementedError("no Erf")
        self.op = op

    def run(self, inputs):
        [x] = inputs
        return {"Neg": (-x,), "Abs": {"y": abs(x)}, "Identity": x, "Relu": [x.clip(0).astype(float)]}[self.op]
"""


def test_onnx_backend_takes_a_module_beside_the_config_file(pool, config, tmp_path):
    (tmp_path / "settings/my_api.py").write_text(API)
    mine = config(backend="onnx-backend", module="my_api")
    expected = {"Neg": -X, "Abs": abs(X), "Identity": X, "Relu": X.clip(0), "Erf": X}
    results = [pool.run(stored_case(NEG.replace("Neg", op), ([X], [y])), mine) for op, y in expected.items()]
    assert [result.outcome for result in results] == ["pass", "pass", "pass", "mismatch", "unsupported"]
    assert results[3].signature.startswith("wrong dtype")


def test_onnx_backend_takes_an_installed_module(pool, config):
    mine = config(backend="onnx-backend", module="onnxruntime.backend")
    assert pool.run(stored_case(NEG, ([X], [-X]), opset=18), mine).outcome == "pass"


@pytest.mark.parametrize(("module", "message"), [("no_such", "cannot import 'no_such'"), ("json", "prepare")])
def test_a_module_that_is_no_backend_stops_the_run(pool, config, module, message):
    with pytest.raises(UsageError, match=message):
        pool.run(stored_case(NEG, ([X], [-X])), config(backend="onnx-backend", module=module))
