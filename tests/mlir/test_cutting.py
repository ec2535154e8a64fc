"""Each way to make a module smaller, and triage with real compiles."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import troubled_cases
from mlir_samples import F4, WRAPPED, function, generic, matmul, unary

from harness.cli import main
from harness.core.specimen import Crop

SUITE = Path(__file__).parents[2] / "suites" / "mlir"
FUSED = function(
    f"%x: {F4}, %z: {F4}",
    F4,
    generic(
        "%y", ["%x", "%z"], "%e = math.exp %a0 : f32\n%s = arith.subf %e, %a1 : f32\n%r = math.absf %s : f32"
    ),
)


@pytest.fixture
def specimen_of(case_of):
    def make(source):
        subject = case_of(source).load()
        return subject.model.specimen(subject.data_sets[0].inputs, None)

    return make


def inputs_of(specimen):
    return specimen.case().data_sets[0].inputs


def outputs_of(specimen):
    [outputs] = specimen.opinions().values()
    return outputs


def triage(source, out, *more, config="native-cpu"):
    main(["triage", str(source), f"-c{config}", "--timeout=600", "--out", str(out), "--blame-on", *more])
    return json.loads((out / "triage.json").read_text())


def test_a_cut_edge_gets_the_value_of_the_reference(specimen_of):
    whole = specimen_of(SUITE / "torch_mm_tanh.mlir")
    x, w, b = inputs_of(whole)
    last = whole.cut(["line5"], ["line5"])
    assert last.ops() == ["torch.aten.tanh"]
    np.testing.assert_allclose(inputs_of(last)[0], x @ w + b, rtol=1e-5)
    smaller = last.cropped(Crop({"line4": (3, 2)}))
    np.testing.assert_array_equal(outputs_of(smaller)[0], outputs_of(whole)[0][:, :2])


def test_a_body_is_thinned_or_split(specimen_of):
    whole = specimen_of(FUSED)
    thin = whole.without_inner(whole.inner_nodes()[1:])
    assert (thin.ops(), len(inputs_of(thin))) == (["linalg.generic", "math.exp"], 1)
    [(_, split)] = whole.opened()
    assert [len(node.inner) for node in split.graph.nodes.values()] == [1, 1, 1]
    np.testing.assert_array_equal(outputs_of(split), outputs_of(whole))


def test_what_a_reduction_accumulates_with_stays(specimen_of):
    text = function(
        f"%x: {F4}",
        "tensor<f32>",
        f"""%zero = arith.constant dense<0.0> : tensor<f32>
%y = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
    iterator_types = ["reduction"]}} ins(%x : {F4}) outs(%zero : tensor<f32>) {{
^bb0(%a: f32, %sum: f32):
  %e = math.exp %a : f32
  %r = arith.addf %e, %sum : f32
  linalg.yield %r : f32
}} -> tensor<f32>""",
    )
    assert specimen_of(text).inner_nodes() == ["line6"]


def test_calls_and_loops_are_opened(specimen_of):
    loop = f"""%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c3 = arith.constant 3 : index
%y = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %x) -> {F4} {{
  %n = func.call @step(%v) : ({F4}) -> {F4}
  scf.yield %n : {F4}
}}"""
    helper = unary("math.sin", "step").replace("func @", "func private @")
    inlined, first_step = (each for _, each in specimen_of(function(f"%x: {F4}", F4, loop) + helper).opened())
    assert (inlined.ops(), first_step.ops()) == (["scf.for", "math.sin"], ["func.call", "math.sin"])


def test_dynamic_sizes_freeze_and_then_shrink(specimen_of):
    frozen = specimen_of(matmul("%zeros")).frozen()
    assert frozen.ops() == ["linalg.fill", "linalg.matmul"]
    assert frozen.cropped(Crop({"arg0": (6, 6), "arg1": (2, 3)})) is None
    small = frozen.cropped(Crop({"arg0": (2, 2), "arg1": (2, 3)}))
    np.testing.assert_allclose(outputs_of(small)[0], np.matmul(*inputs_of(small)), rtol=1e-5)


def test_ir_that_iree_has_printed_can_be_cut(specimen_of):
    whole = specimen_of(WRAPPED)
    assert whole.cut(["line8"], ["line8"]).ops() == ["flow.dispatch.region", "arith.addf"]


def test_wrong_numbers_come_down_to_the_op(tmp_path):
    record = triage(SUITE / "fault_powf_negative_base.mlir", tmp_path, "native-jit")
    assert (record["status"], record["ops"]) == ("reduced", ["linalg.generic", "math.powf"])
    assert record["checks"] <= 30
    assert record["blame"]["cause"] == "compiler"


def test_a_wrong_infinity_that_ends_as_nan_is_followed_back(tmp_path):
    steps = """%k = arith.constant -1.0e5 : f32
%p = math.absf %a0 : f32
%m = arith.mulf %p, %k : f32
%h = math.asinh %m : f32
%r = math.cos %h : f32"""
    (source := tmp_path / "m.mlir").write_text(function(f"%x: {F4}", F4, generic("%y", ["%x"], steps)))
    record = triage(source, tmp_path / "out", "none")
    assert (record["ops"], record["signature"]) == (["linalg.generic", "math.asinh"], "wrong infinity")
    assert record["notes"] == ["In the whole module, this fault shows as 'NaN in other places'."]
    assert record["other_failures"] == []


def test_a_compile_error_is_followed_to_its_op(tmp_path):
    tensor = troubled_cases.TYPE
    text = troubled_cases.LATE_FAILURE.replace(
        "%y = linalg", f"%u = arith.addi %x, %x : {tensor}\n%w = linalg"
    )
    text = text.replace("ins(%x", "ins(%u").replace(
        "return %y", f"%y = arith.subi %w, %u : {tensor}\nreturn %y"
    )
    (source := tmp_path / "late.mlir").write_text(text)
    record = triage(source, tmp_path / "out", "none")
    assert (record["status"], record["stage"], record["ops"]) == (
        "reduced",
        "compile",
        ["linalg.generic", "math.ipowi"],
    )


def test_wrong_stored_outputs_are_not_blamed_on_the_compiler(tmp_path):
    record = triage(SUITE / "wrong_dense_relu", tmp_path, "none")
    assert (record["status"], record["blame"]["cause"]) == ("unreduced", "reference")


def test_the_report_of_a_model_holds_its_smallest_ir(tmp_path):
    text = '<ir_version: 9, opset_import: ["": 20]> g (double[1] x) => (double[1] y) { y = Gelu(x) }'
    onnx.save(onnx.parser.parse_model(text), model := tmp_path / "gelu.onnx")
    (config := tmp_path / "c.toml").write_text('[configs.plain]\nextends = "native-cpu"\nprofile = "plain"')
    record = triage(model, out := tmp_path / "out", "none", config=config)
    assert (record["ops"], record["ir"]["ops"]) == (["Gelu"], ["linalg.generic", "math.erf"])
    assert 0 < record["ir_checks"] < record["checks"] <= 20
    for file in ("repro.mlir", "issue.md", "ir-case/model.mlir"):
        assert "math.erf" in (written := (out / file).read_text()) and "arith.mulf" not in written
