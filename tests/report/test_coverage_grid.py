import csv

import onnx
import pytest
from sample_runs import result, write_run

from harness.formats.onnx.model import OnnxModel
from harness.report import write_report


def facets_of(graph, opset=17):
    text = f'<ir_version: 10, opset_import: ["": {opset}]>\n{graph}'
    return OnnxModel(onnx.parser.parse_model(text)).facets()


TRILU = facets_of("g (float[3, N] x) => (float[3, N] y) { y = Trilu <upper = 0> (x) }")
ON_BOOL = facets_of("g (bool[1, 0] x, int64 k) => (bool[1, 0] y) { y = Trilu (x, k) }")


def test_a_models_facets():
    assert TRILU == {
        "Trilu": ["attribute:upper=0", "dtype:float32", "input:no k", "opset:14", "shape:dynamic"]
    }
    assert ON_BOOL["Trilu"] == [
        "attribute:upper=1",
        "dtype:bool",
        "input:k",
        "opset:14",
        "shape:empty",
        "shape:size 1",
    ]
    found = facets_of(
        """g (double[1, 2, 5] x, double[2, 2, 2] w, double b, int32[2] i) => (double[1, 2, 2] y) {
            c = Conv <pads = [0, 1], strides = [1]> (x, w)  s = Add(c, b)  y = Gather <axis = -1> (s, i) }"""
    )
    assert {"attribute:pads=asymmetric", "attribute:strides=default", "input:no B"} <= set(found["Conv"])
    assert {"dtype:float64", "shape:broadcast", "shape:scalar"} <= set(found["Add"])
    assert {"dtype:float64", "dtype:indices=int32", "attribute:axis=negative"} <= set(found["Gather"])


def test_a_programs_facets():
    torch = pytest.importorskip("torch")
    from harness.formats.torch.export import Function, export
    from harness.formats.torch.model import TorchModel

    program = export(Function(lambda x: torch.where(x > 0, x, x * x)), ((torch.ones(2).half(),), {}))
    found = TorchModel(program).facets()
    assert found["aten.gt"] == ["attribute:overload=Scalar", "dtype:float16"]
    assert found["aten.where"] == ["attribute:overload=self", "dtype:float16"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    results = [
        result("plain", ops=["Trilu"], facets=TRILU),
        result("mask", "mismatch", ops=["Trilu"], facets=ON_BOOL),
        result("unsure", "error", "reference", ops=["Trilu"], facets={"Trilu": ["dtype:int8"]}),
        result("mask", ops=["Trilu"], facets=ON_BOOL, config="upstream-cpu"),
        result("gt", ops=["aten.gt"], facets={"aten.gt": ["attribute:overload=Scalar"]}),
    ]
    return write_report([write_run(folder, results)], folder)


def test_the_table_has_what_passed_failed_and_was_never_tried(report):
    with (report.parent / "coverage.csv").open() as file:
        header, *rows = csv.reader(file)
    cells = {tuple(row[1:4]): row[4:] for row in rows if row[0] == "native-cpu"}
    assert header == ["config", "op", "facet", "value", "cases", "passed"]
    assert [cells["Trilu", "dtype", name] for name in ("float32", "bool", "int8")] == [
        ["1", "1"],
        ["1", "0"],
        ["0", "0"],
    ]
    assert cells["Trilu", "opset", "14"] == ["2", "1"]
    assert cells["Resize", "attribute", "mode=cubic"] == cells["Conv", "input", "no B"] == ["0", "0"]
    assert cells["aten.gt", "attribute", "overload=Tensor"] == ["0", "0"]


def test_an_op_opens_to_its_grid(visit, report):
    page = visit(report, "#onnx-ops", width=360)
    page.click("#onnx-ops tbody th >> text=Trilu")
    native = page.locator("#onnx-ops .facets dl").first
    assert "bool 0/1" in native.locator(".none").all_inner_texts()
    assert "float32 1/1" in native.locator(".all").all_inner_texts()
    assert "int8" in native.locator(".never").all_inner_texts()
    assert page.evaluate("document.body.scrollWidth <= innerWidth")
    page.go_back()
    assert page.locator("#onnx-ops .facets").is_hidden()
