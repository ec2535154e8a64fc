"""The rules against ONNX's schemas: result types, attributes and defaults. Nothing is compiled."""

import ast
import functools
import inspect
import textwrap
import warnings

import onnx
import pytest
from lowering.support import parse
from onnx import helper

from harness.lowering import Profile
from harness.lowering.core.builder import Builder
from harness.lowering.core.tensor import Tensor
from harness.lowering.lowered import Entry
from harness.lowering.onnx import protos
from harness.lowering.onnx.assumptions import Assumptions
from harness.lowering.onnx.graph import Frame
from harness.lowering.onnx.registry import _snake_case, find_rule

CODES = {f"tensor({name.lower()})": code for name, code in onnx.TensorProto.DataType.items()}
del CODES["tensor(string)"], CODES["tensor(undefined)"]

NOT_IN_THE_NODE_CASES = [
    "g (float[2,3] x) => (int32[2,1] y) { y = Multinomial(x) }",
    "g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }",
    "g (float[2] x) => (float[2] y) { y = RandomUniformLike(x) }",
    "g (float[1,1,4,4] x, float[1,5] r) => (float[] y) { y = MaxRoiPool <pooled_shape = [2, 2]> (x, r) }",
]

# What a rule may accept and never read.
NO_EFFECT = {
    ("TopK", "sorted"): "0 leaves the order open",
    ("Dropout", "ratio"): "before opset 12 there is no training",
}


def smallest_node_cases():
    """For each version of each standard op that has a rule, its smallest case of most inputs and outputs."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        models = [case.model for case in collect_testcases(None) if len(case.model.graph.node) == 1]
    models += [parse(graph, opset=22) for graph in NOT_IN_THE_NODE_CASES]
    chosen = {}
    for model in sorted(models, key=lambda m: (-len(m.graph.input) - len(m.graph.output), m.ByteSize())):
        [node], opset = model.graph.node, protos.opsets_of(model).get("", 0)
        plain = all(v.type.tensor_type.elem_type in CODES.values() for v in model.graph.input)
        if (
            plain
            and not node.domain
            and not any(protos.subgraphs(node))
            and find_rule("", node.op_type, opset)
        ):
            schema = onnx.defs.get_schema(node.op_type, opset)
            chosen.setdefault((node.op_type, schema.since_version), (model, schema, opset))
    return list(chosen.values())


def retypings(model, schema):
    """The inputs' types as they are, then with each type variable set to each type that it allows."""
    [node], types = model.graph.node, {v.name: v.type for v in model.graph.input}
    variables = {
        x: schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i, x in enumerate(node.input) if x
    }
    yield types
    for constraint in schema.type_constraints:
        names = [name for name, variable in variables.items() if variable == constraint.type_param_str]
        for code in (CODES[t] for t in constraint.allowed_type_strs if names and t in CODES):
            yield types | {
                x: helper.make_tensor_type_proto(code, protos.declared_shape(types[x])) for x in names
            }


def lowered_types(model, types, entry):
    [node] = model.graph.node
    frame = Frame(protos.opsets_of(model), {}, None, Assumptions()).enter(model.graph)
    for name, type_ in types.items():
        dtype = protos.dtype_of(type_.tensor_type.elem_type)
        frame.values[name] = entry.argument(protos.declared_shape(type_), dtype)
    results = zip(node.output, frame._lower(node, node.op_type, "node"), strict=False)
    return {name: protos.code_of(y.dtype) for name, y in results if name and isinstance(y, Tensor)}


def test_result_types_are_those_that_onnx_infers():
    faults, checked = [], 0
    for model, schema, _ in smallest_node_cases():
        [node] = model.graph.node
        with Builder(Profile.named("plain")).active() as builder:
            for types in retypings(model, schema):
                try:
                    inferred = onnx.shape_inference.infer_node_outputs(schema, node, types)
                except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
                    continue  # the type contradicts an attribute, or another input
                expected = {name: t.tensor_type.elem_type for name, t in inferred.items()}
                try:
                    found = lowered_types(model, types, Entry(builder))
                except Exception as error:
                    faults.append(
                        f"{node.op_type} {[t.tensor_type.elem_type for t in types.values()]}: {error!r}"
                    )
                    continue
                checked += 1
                if any(expected.get(name) not in (None, 0, code) for name, code in found.items()):
                    given = [t.tensor_type.elem_type for t in types.values()]
                    faults.append(f"{node.op_type} of types {given} gives {found}, not {expected}")
    assert not faults, "\n".join(faults)
    assert checked > 1500


def standard_rules():
    for schema in onnx.defs.get_all_schemas_with_history():
        opset = max(schema.since_version, 7)
        if schema.domain or schema.deprecated or not (rule := find_rule("", schema.name, opset)):
            continue
        if onnx.defs.get_schema(schema.name, opset).since_version == schema.since_version:
            yield schema, rule.function


def test_every_attribute_is_taken_with_the_default_of_its_schema():
    faults = []
    for schema, function in standard_rules():
        parameters = inspect.signature(function).parameters
        for name, attribute in schema.attributes.items():
            if (parameter := parameters.get(_snake_case(name))) is None:
                if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
                    faults.append(f"{schema.name}-{schema.since_version} does not take {name}")
            elif attribute.default_value.type and parameter.default is not None:
                default = helper.get_attribute_value(attribute.default_value)
                default = (
                    default.decode().replace("bilinear", "linear") if isinstance(default, bytes) else default
                )
                if parameter.default != pytest.approx(default):
                    faults.append(f"{schema.name}-{schema.since_version} has the wrong default for {name}")
    assert not faults, "\n".join(faults)


@functools.cache
def unread_parameters(function):
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    names = {n.id for statement in definition.body for n in ast.walk(statement) if isinstance(n, ast.Name)}
    return inspect.signature(function).parameters.keys() - names


def test_no_rule_accepts_an_input_or_an_attribute_and_then_ignores_it():
    unread = {
        (schema.name, name)
        for schema, function in standard_rules()
        for name in unread_parameters(getattr(function, "func", function))
    }
    assert unread == NO_EFFECT.keys()
