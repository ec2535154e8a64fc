"""What the importer says and emits. Numbers are checked in the other files."""

import io
import re

import numpy as np
import onnx
import pytest
from lowering.support import assert_same, check, compile_lowered, floats, parse

from harness.lowering import InvalidModel, Unsupported, lower_onnx, onnx_op_support


def test_one_pass_lists_every_op_without_a_lowering():
    model = parse(
        """g (float[2] x, bool c) => (float[2] y) {
            [first] a = acme.Gate(x)
            b = acme.Gate(a)
            y = If(c) <then_branch = t () => (float[2] p) { p = acme.Other(b) },
                       else_branch = e () => (float[2] q) { q = Relu(b) }>
        }""",
        acme=1,
    )
    with pytest.raises(Unsupported) as caught:
        lower_onnx(model)
    assert [(r.op, r.count) for r in caught.value.refusals] == [("acme.Gate", 2), ("acme.Other", 1)]
    assert "2 nodes, first first" in str(caught.value) and "docs/custom-ops.md" in str(caught.value)
    assert {use.op: use.how for use in onnx_op_support(model)}["Relu"] == "rule"


def test_an_unknown_attribute_is_refused_not_ignored():
    with pytest.raises(Unsupported, match="attribute 'slope'"):
        lower_onnx(parse("g (float[2] x) => (float[2] y) { y = Relu <slope = 2.0> (x) }"))


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("Add(x, z)", "do not broadcast"),
        ("Add(x, missing)", "'missing' is not defined"),
        ("Concat <axis = 3> (x, z)", "out of range"),
        ("Add(x)", "do not fit the op"),
    ],
)
def test_a_malformed_node_is_named(node, reason):
    with pytest.raises(InvalidModel, match=f"node culprit.*{reason}"):
        lower_onnx(parse(f"g (float[2] x, float[3] z) => (float[2] y) {{ [culprit] y = {node} }}"))


def test_shape_arithmetic_folds_and_ops_carry_their_nodes_in_portable_dialects():
    model = parse("""g (float[2,3,4] x) => (float[?,?] y) <int64[1] zero = {0}, int64[1] rest = {-1}> {
        shape = Shape(x)
        batch = Gather(shape, zero)
        target = Concat <axis = 0> (batch, rest)
        [flat] r = Reshape(x, target)
        [soft] y = Softmax(r)
    }""")
    text = lower_onnx(model).text()
    assert "-> tensor<2x12xf32>" in text and "?" not in text
    assert 'loc("flat"' in text and 'loc("soft"' in text
    assert set(re.findall(r"= (\w+)\.\w", text)) <= {"arith", "linalg", "math", "tensor"}


def test_a_named_size_is_trusted_but_checked():
    lowered = lower_onnx(parse("g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }"))
    assert "tensor.extract" not in lowered.text()
    with pytest.raises(Exception, match="disagree on the size of dimension N"):
        compile_lowered(lowered)(floats(3), floats(2))


def test_open_sizes_broadcast_at_run_time():
    model = parse("g (float[?,?] a, float[?,?] b) => (float[?,?] y) { y = Sub(a, b) }")
    shapes = [((3, 4), (3, 4)), ((1, 4), (3, 1)), ((3, 4), (1, 1)), ((0, 1), (1, 4))]
    check(model, *([floats(*a), floats(*b, seed=1)] for a, b in shapes))


def test_local_functions_nest_and_pass_attributes():
    model = parse(
        """g (float[4] x) => (float[4] y, float[4] z) {
            y = local.Twice <slope = 0.5> (x)
            z = local.Twice(x)
        }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope: float = 0.1> (a) => (c) {
            b = local.Leak <rate: float = @slope> (a)
            c = local.Leak <rate: float = @slope> (b)
        }
        <domain: "local", opset_import: ["": 21]>
        Leak <rate> (p) => (q) { q = LeakyRelu <alpha: float = @rate> (p) }""",
        local=1,
    )
    x = np.float32([-4, -1, 0, 2])
    expected = [np.where(x < 0, x * np.float32(slope) ** 2, x) for slope in (0.5, 0.1)]
    assert_same(compile_lowered(lower_onnx(model))(x), expected)


def test_a_function_that_calls_itself_is_invalid():
    body = '<domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }'
    with pytest.raises(InvalidModel, match="calls itself"):
        lower_onnx(parse(f"g (float[4] x) => (float[4] y) {{ y = local.F(x) }} {body}", local=1))


def test_external_weights_are_mapped_and_stay_binary(tmp_path):
    weights = floats(64, 64)
    model = parse("g (float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    lowered, bytecode = lower_onnx(model, base_dir=tmp_path), io.BytesIO()
    lowered.write_bytecode(bytecode)
    assert weights.tobytes() in bytecode.getvalue()
    assert "dense_resource" in lowered.text()
    model.graph.initializer[0].external_data[0].value = "../w.bin"
    with pytest.raises(InvalidModel, match="outside the model's folder"):
        lower_onnx(model, base_dir=tmp_path)
