import ml_dtypes
import numpy as np
import onnx
import pytest
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from onnx_samples import cases, load_path, reference_outputs

from harness.core.compare import compare
from harness.core.errors import LoadError
from harness.formats.mlir.model import MlirModel

PLAIN = "func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> { return %a : tensor<2xf32> }"


def load_text(text):
    with open("m.mlir", "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return load_path("m.mlir")


def constant(value, element, trailer=""):
    result, dense = f"!torch.vtensor<[2],{element}>", f"{value} : tensor<2x{element}>"
    return f"""func.func @main() -> {result} attributes {{torch.onnx_meta.opset_version = 21 : si64}} {{
      %0 = torch.operator "onnx.Constant"() {{torch.onnx.value = {dense}}} : () -> {result}
      return %0 : {result}
    }}
    {trailer}"""


def one_op(op, *arguments, attributes="", result="[]", opset=17):
    types = [f"!torch.vtensor<{shape},f32>" for shape in arguments]
    names, out = [f"%arg{i}" for i in range(len(types))], f"!torch.vtensor<{result},f32>"
    return f"""func.func @main({", ".join(map(": ".join, zip(names, types, strict=True)))}) -> {out}
            attributes {{torch.onnx_meta.opset_version = {opset} : si64}} {{
      %0 = torch.operator "onnx.{op}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {out}
      return %0 : {out}
    }}"""


@pytest.mark.parametrize(
    ("text", "opsets", "shape"),
    [
        (one_op("Add", "[2,3]", "[]"), {}, (2, 3)),
        (one_op("Neg", "[]"), {}, ()),
        (one_op("Gelu", "[2]"), {"com.microsoft": 1}, (2,)),
        (one_op("Gelu", "[2]", opset=20), {}, (2,)),
        (one_op("LayerNormalization", "[2,3]", "[3]", opset=11), {}, (2, 3)),
        (one_op("Binarizer", "[2]"), {"ai.onnx.ml": 3}, (2,)),
    ],
)
def test_an_empty_shape_may_be_unknown_and_a_domain_undeclared(workdir, text, opsets, shape):
    subject = load_text(text)
    assert {domain: v for domain, v in subject.opsets.items() if domain != "ai.onnx"} == opsets
    assert subject.references[0].run(subject.data_sets[0].inputs)[0].shape == shape


def test_an_argument_that_cannot_be_a_scalar_has_no_declared_rank(workdir):
    with pytest.raises(LoadError, match="'arg0' has no declared rank"):
        load_text(one_op("Gemm", "[]", "[2,3]"))


@pytest.mark.parametrize(
    "case",
    [case for case in cases("onnx_regressions/mlir") if "pasted" not in case.id],
    ids=lambda case: case.id,
)
def test_bug_reports_compute_what_their_onnx_originals_do(case):
    subject = case.load()
    assert subject.model.torch_onnx == case.path.read_text()
    assert np.asarray(reference_outputs(subject)[0]).size > 1
    for data in load_path(case.id.replace("/mlir/", "/onnx/")).data_sets:
        assert compare(subject.references[0].run(data.inputs), data.expected, None).ok


@pytest.mark.parametrize(
    "name",
    [
        "test_if",
        "test_loop11",
        "test_scan9_sum",
        "test_constantofshape_int_zeros",
        "test_gru_defaults",
        "test_leakyrelu",
        "test_mvn",
        "test_sequence_insert_at_back",
        "test_ai_onnx_ml_binarizer",
    ],
)
@pytest.mark.filterwarnings("ignore:Found a node without a valid type")
def test_round_trip_through_upstreams_importer(workdir, name):
    original = load_path(f"onnx_node/{name}")
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(original.model.proto))
    module = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    data = original.data_sets[0]
    # onnxruntime does not know the opset of the newest MeanVarianceNormalization, which becomes a call.
    outputs = load_text(module.get_asm()).references[name == "test_mvn"].run(data.inputs)
    assert compare(outputs, data.expected, original.tolerance).ok


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (constant("dense<[1.5, 0xFF800000]>", "f32"), np.float32([1.5, -np.inf])),
        (constant("dense<-7>", "si64"), np.int64([-7, -7])),
        (constant("dense<[255, 1]>", "ui8"), np.uint8([255, 1])),
        (constant("dense<[true, false]>", "i1"), np.array([True, False])),
        (constant("dense<[0.1, 2.0]>", "f16"), np.float16([0.1, 2])),
        (constant("dense<[0.1, 0x7F80]>", "bf16"), np.array([0.1, np.inf], ml_dtypes.bfloat16)),
        (constant("dense<[-8, 7]>", "si4"), np.array([-8, 7], ml_dtypes.int4)),
        (
            constant(
                "dense_resource<_w.0>",
                "si16",
                '{-# dialect_resources: {builtin: {_w.0: "0x080000000100FEFF"}} #-}',
            ),
            np.int16([1, -2]),
        ),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_constants(workdir, text, expected):
    tensor = load_text(text).model.proto.graph.node[0].attribute[0].t
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), expected, strict=True)


def test_an_empty_list_takes_its_kind_from_the_schema(workdir):
    text = constant("dense<1>", "si64").replace("value = dense<1> : tensor<2xsi64>", "value_floats = []")
    assert load_text(text).model.proto.graph.node[0].attribute[0].type == onnx.AttributeProto.FLOATS


def test_a_paste_with_fences_a_bom_and_crlf(workdir):
    text = f"\ufeff```mlir\n{constant('dense<3>', 'si64')}\n```\n".replace("\n", "\r\n")
    assert reference_outputs(load_text(text))[0].tolist() == [3, 3]


def test_mlir_without_a_graph_stays_as_it_is(workdir):
    assert load_text(PLAIN).model == MlirModel(PLAIN, "main")


def test_elided_weights_get_seeded_values(workdir):
    subject = load_text(constant("dense_resource<__elided__>", "f32"))
    assert len(set(reference_outputs(subject)[0])) == 2
    assert subject.remarks == ["seeded values stand in for 1 elided constant"]


def test_an_elided_shape_is_not_made_up(workdir):
    subject = load_text(constant("dense_resource<new_shape>", "si64"))
    assert not subject.data_sets
    assert "new_shape is left out, and may be a shape" in subject.nothing_to_compare


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), (PLAIN[:-20], "not valid MLIR: line 1")])
def test_broken_mlir(workdir, text, cause):
    with pytest.raises(LoadError, match=cause):
        load_text(text)


def test_an_iree_test_suites_folder(workdir):
    tensor = "!torch.vtensor<[2],ui8>"
    (workdir / "model.mlir").write_text(f"""
        func.func @f(%a: {tensor}) -> {tensor} attributes {{torch.onnx_meta.opset_version = 17 : si64}} {{
          %0 = torch.operator "onnx.Add"(%a, %a) : ({tensor}, {tensor}) -> {tensor}
          return %0 : {tensor}
        }}""")
    (workdir / "run_module_io_flags.txt").write_text(
        "--input=2xi8=@in.bin\n--expected_output=2xi8=@out.bin\n"
    )
    (workdir / "in.bin").write_bytes(bytes([1, 100]))
    (workdir / "out.bin").write_bytes(bytes([2, 200]))
    subject = load_path(workdir)
    assert subject.data_sets[0].expected[0].tolist() == [2, 200]
    assert compare(reference_outputs(subject), subject.data_sets[0].expected, subject.tolerance).ok
    (workdir / "out.bin").write_bytes(bytes([2]))
    with pytest.raises(LoadError, match=r"out\.bin: has 1 bytes"):
        load_path(workdir)
