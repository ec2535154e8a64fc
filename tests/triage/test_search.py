"""Which nodes come back, in how many checks, and what is said about them."""

import itertools

import numpy as np
import pytest
from onnx import helper
from triage_stand_in import (
    StandIn,
    chain,
    fused_with,
    input_shape,
    input_shapes,
    miscompiles,
    nodes_of,
    normal,
    parse,
    reduced_model,
    run_triage,
    stops,
)

from harness.backends import get_config
from harness.core.results import Outcome, Stage
from harness.triage import Budget

SIN = "{y} = Sin({x})"
WRONG_SIN = miscompiles("Sin", "Cos")
FAULTS = {
    "unsupported": stops(
        "Sin", Outcome.UNSUPPORTED, Stage.IMPORT, "Sin: no rule", "Sin   1 node, {}   no rule"
    ),
    "compile error": stops("Sin", Outcome.ERROR, Stage.COMPILE, "bad op", 'loc("{}"): bad op'),
    "crash": stops("Sin"),
    "timeout": stops("Sin", Outcome.TIMEOUT, Stage.COMPILE, "no answer in time"),
    "run-time error": stops("Sin", Outcome.ERROR, Stage.RUN, "OUT_OF_RANGE"),
    "wrong numbers": WRONG_SIN,
}


@pytest.mark.parametrize(("kind", "place"), list(zip(FAULTS, (0, 299, 150, 37, 224, 149), strict=True)))
def test_one_op_in_300_nodes_takes_at_most_20_checks(tmp_path, kind, place):
    stand_in = StandIn(FAULTS[kind])
    record = run_triage(tmp_path, chain(300, {place: SIN}), stand_in)
    assert (record["status"], record["ops"], record["minimal"]) == ("reduced", ["Sin"], True)
    assert record["checks"] == len(stand_in.sizes) <= 20
    assert [node.op_type for node in reduced_model(tmp_path).graph.node] == ["Sin"]
    assert input_shapes(tmp_path) == [[1, 1]]


def test_a_named_node_is_tried_first(tmp_path):
    stand_in = StandIn(FAULTS["compile error"])
    run_triage(tmp_path, chain(100, {60: SIN}), stand_in)
    assert stand_in.sizes[:3] == [100, 100, 1]


@pytest.mark.parametrize("kind", ["crash", "wrong numbers"])
def test_checks_grow_with_the_logarithm_of_the_size(tmp_path, kind):
    small, large = (run_triage(tmp_path, chain(n, {n // 3: SIN}), StandIn(FAULTS[kind])) for n in (32, 512))
    assert large["ops"] == ["Sin"]
    assert large["checks"] <= small["checks"] + 4


@pytest.mark.parametrize("place", [20, 49])
def test_a_fusion_fault_that_exposing_hides_needs_both_ops(tmp_path, place):
    model = chain(100, {place: "{y} = Atan({x})", place + 1: SIN, 80: SIN})
    record = run_triage(tmp_path, model, StandIn(miscompiles("Sin", "Cos", fused_with("Atan"))))
    assert (record["ops"], len(record["nodes"]), record["minimal"]) == (["Atan", "Sin"], 2, True)


def test_two_ops_far_apart(tmp_path):
    fault = stops("Sin", when=lambda model, _: nodes_of(model, "Atan"))
    record = run_triage(tmp_path, chain(200, {7: "{y} = Atan({x})", 190: SIN}), StandIn(fault))
    assert (record["ops"], record["minimal"]) == (["Atan", "Sin"], True)
    assert record["checks"] < 60


def test_a_dynamic_dimension_stays_only_where_the_fault_needs_it(tmp_path):
    model, inputs = chain(60, {33: SIN}, shape="n,6"), [normal(5, 6)]
    dynamic = miscompiles("Sin", "Cos", lambda model, node: isinstance(input_shape(model, node)[0], str))
    record = run_triage(tmp_path, model, StandIn(dynamic), inputs)
    assert (record["ops"], record["needs"]) == (["Sin"], ["dynamic dimensions"])
    assert input_shapes(tmp_path) == [["n", 1]]
    assert run_triage(tmp_path, model, StandIn(WRONG_SIN), inputs)["needs"] == []
    assert input_shapes(tmp_path) == [[1, 1]]


def test_a_computed_constant_stays_a_constant(tmp_path):
    planted = "axes = Constant<value_ints=[-1]>() a = Neg(axes) s = ReduceMax({x}, a) {y} = Sub({x}, s)"

    def has_constant_axes(model, node):
        return node.input[1] not in {value.name for value in model.graph.input}

    fault = miscompiles("ReduceMax", "ReduceMin", has_constant_axes)
    assert run_triage(tmp_path, chain(40, {9: planted}), StandIn(fault))["ops"] == ["ReduceMax"]


def test_cut_edges_get_the_real_values_and_cropping_keeps_the_wrong_one(tmp_path):
    model = parse("(float[8,8] x) => (float[8,8] y) { a = Neg(x) b = Abs(a) y = Neg(b) }")
    x = np.full((8, 8), -1, np.float32)
    x[5, 6] = 7
    record = run_triage(tmp_path, model, StandIn(miscompiles("Abs", "Identity")), [x])
    assert record["ops"] == ["Abs"]
    assert "1 of 1 elements differ; worst at [0, 0]: got -7.0, expected 7.0" in record["message"]


def test_another_failure_is_listed_and_not_followed(tmp_path):
    other = stops("Atan", signature="SIGABRT")
    model = chain(120, {10: "{y} = Atan({x})", 100: SIN})
    record = run_triage(tmp_path, model, StandIn(stops("Sin"), other))
    assert (record["ops"], record["signature"]) == (["Sin"], "SIGSEGV")
    assert [failure["signature"] for failure in record["other_failures"]] == ["SIGABRT"]


def test_of_two_wrong_ops_the_first_is_followed_and_the_second_listed(tmp_path):
    model = chain(120, {10: "{y} = Atan({x})", 100: SIN})
    record = run_triage(tmp_path, model, StandIn(WRONG_SIN, miscompiles("Atan", "Tanh")))
    assert record["ops"] == ["Atan"]
    assert ["Sin" in failure["ops"] for failure in record["other_failures"]] == [True]


def slightly_off(model):
    for node in nodes_of(model, "LeakyRelu"):
        node.attribute[0].CopyFrom(helper.make_attribute("alpha", 1.000004))


def test_growing_rounding_error_is_told_from_a_fault(tmp_path):
    steps = dict.fromkeys(range(100), "{y} = LeakyRelu<alpha=1.0>({x})")
    inputs = [-np.abs(normal(4, 6))]
    record = run_triage(tmp_path, chain(100, steps), StandIn(slightly_off), inputs)
    assert (record["blame"]["cause"], record["minimal"]) == ("rounding", False)
    assert record["checks"] <= 8
    record = run_triage(tmp_path, chain(100, steps | {90: SIN}), StandIn(slightly_off, WRONG_SIN), inputs)
    assert record["ops"] == ["Sin"]
    assert record["blame"]["cause"] != "rounding"


def test_shapes_and_weights_shrink_only_while_the_failure_holds(tmp_path):
    model = parse("(float[64,48] x) => (float[64,40] y) { m = MatMul(x, w) y = Relu(m) }")
    model.graph.initializer.append(helper.make_tensor("w", 1, [48, 40], normal(48, 40).ravel()))
    fault = stops("MatMul", when=lambda model, node: input_shape(model, node)[1] >= 20)
    record = run_triage(tmp_path, model, StandIn(fault))
    (rows, depth), weight = input_shapes(tmp_path)
    assert (rows, weight) == (1, [depth, 1])
    assert 20 <= depth <= 32
    assert record["checks"] <= 20


def test_a_model_that_passes(tmp_path):
    record = run_triage(tmp_path, chain(5, {}), StandIn(WRONG_SIN))
    assert (record["status"], record["ops"], record["outcome"]) == ("passes", [], "pass")
    assert not (tmp_path / "case").exists()


@pytest.mark.parametrize("pattern", [(True, False), (False, True)])
def test_a_failure_that_comes_only_sometimes(tmp_path, pattern):
    def sometimes():
        turns = itertools.cycle(pattern)
        return StandIn(stops("Sin", when=lambda *_: next(turns)))

    record = run_triage(tmp_path, chain(20, {5: SIN}), sometimes())
    assert (record["status"], record["outcome"]) == ("intermittent", "crash")
    assert "only sometimes" in record["notes"][0]
    assert run_triage(tmp_path, chain(20, {5: SIN}), sometimes(), tries=2)["ops"] == ["Sin"]


@pytest.mark.parametrize("checks", [1, 5])
def test_the_budget_keeps_the_best_so_far(tmp_path, checks):
    stand_in = StandIn(stops("Sin"))
    record = run_triage(tmp_path, chain(200, {3: SIN}), stand_in, budget=Budget(checks))
    assert (record["status"], record["checks"], record["minimal"]) == ("out-of-budget", checks, False)
    assert len(reduced_model(tmp_path).graph.node) == stand_in.sizes[-1] == {1: 200, 5: 25}[checks]


def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    def interrupt(model):
        if len(model.graph.node) < 50:
            raise KeyboardInterrupt

    record = run_triage(tmp_path, chain(200, {3: SIN}), StandIn(interrupt, stops("Sin")))
    assert (record["status"], len(record["nodes"]), record["minimal"]) == ("interrupted", 50, False)
    assert nodes_of(reduced_model(tmp_path), "Sin")


def test_an_error_in_triage_itself_keeps_the_best_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.triage.reduction.shrink", lambda *_: 1 / 0)
    record = run_triage(tmp_path, chain(9, {3: SIN}), StandIn(stops("Sin")))
    assert (record["status"], record["ops"]) == ("aborted", ["Sin"])
    assert "ZeroDivisionError" in record["notes"][0]


def test_wrong_stored_outputs_are_blamed_on_the_reference(tmp_path):
    record = run_triage(tmp_path, chain(30, {}), StandIn(), [normal(4, 6)], [np.zeros((4, 6), np.float32)])
    assert (record["status"], record["blame"]["cause"], record["checks"]) == ("unreduced", "reference", 2)


def test_an_op_that_no_reference_knows(tmp_path):
    fault = stops("Gate", Outcome.UNSUPPORTED, Stage.IMPORT, "local.Gate: custom op")
    record = run_triage(tmp_path, chain(50, {20: "{y} = local.Gate({x})"}), StandIn(fault))
    assert (record["status"], record["ops"]) == ("reduced", ["local.Gate"])


def test_blame_comes_with_its_evidence(tmp_path):
    peers = [get_config("native-cpu"), get_config("upstream-cpu")]
    blame = run_triage(tmp_path, chain(3, {1: SIN}), StandIn(WRONG_SIN), peers=peers)["blame"]
    assert blame["cause"] == "importer"
    assert blame["evidence"] == {
        "native-cpu": "pass",
        "onnxruntime": "gives the expected outputs",
        "onnx.reference": "gives the expected outputs",
    }
