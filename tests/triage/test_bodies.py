"""Faults inside If, Loop, Scan and functions."""

import numpy as np
import pytest
from triage_stand_in import StandIn, chain, miscompiles, nodes_of, normal, reduced_model, run_triage, stops

from harness.formats.onnx import graphs

IF = """{y} = If(flag) <
    then_branch = yes () => (float[4,6] t3) { t1 = Abs({x}) t2 = Sin(t1) t3 = Mul(t2, c) },
    else_branch = no () => (float[4,6] e2) { e1 = Atan({x}) e2 = Add(e1, c) }>"""
LOOP = """trips = Constant<value = int64 {3}>() {y} = Loop(trips, flag, {x}) <
    body = step (int64 i, bool go, float[4,6] a) => (bool on, float[4,6] a4) {
        on = Identity(go) f = Cast<to=1>(i) a1 = Sub(a, f) a2 = Abs(a1) a3 = Sin(a2) a4 = Mul(a3, c) }>"""
SCAN = """{y} = Scan({x}) <num_scan_inputs = 1,
    body = row (float[6] r) => (float[6] r3) { r1 = Abs(r) r2 = Sin(r1) r3 = Neg(r2) }>"""
FUNCTIONS = """
<domain: "local", opset_import: ["": 18, "local": 1]> Outer (a) => (b) { m = Abs(a) b = local.Inner(m) }
<domain: "local", opset_import: ["": 18]> Inner (a) => (b) { m = Sin(a) b = Neg(m) }"""
INPUTS = [normal(4, 6), np.array(True)]


def holding(text, functions=""):
    return chain(40, {17: text}, extra_inputs=", bool flag", functions=functions)


@pytest.mark.parametrize("fault", [miscompiles("Sin", "Cos"), stops("Sin")], ids=["wrong", "crash"])
@pytest.mark.parametrize(
    "text", [IF, LOOP, SCAN, "{y} = local.Outer({x})"], ids=["If", "Loop", "Scan", "call"]
)
def test_the_op_comes_out_of_its_body(tmp_path, text, fault):
    record = run_triage(tmp_path, holding(text, FUNCTIONS), StandIn(fault), INPUTS)
    assert (record["ops"], record["minimal"]) == (["Sin"], True)
    assert record["checks"] <= 20
    assert [node.op_type for node in graphs.all_nodes(reduced_model(tmp_path))] == ["Sin"]


def test_a_compile_fault_in_the_branch_that_is_not_taken(tmp_path):
    assert run_triage(tmp_path, holding(IF), StandIn(stops("Atan")), INPUTS)["ops"] == ["Atan"]


def test_a_fault_that_the_first_step_of_a_loop_does_not_show(tmp_path):
    model = holding(LOOP.replace("Sub(a, f)", "Sum(a, f)"))
    fault = miscompiles("Sum", "Sub")
    assert run_triage(tmp_path, model, StandIn(fault), INPUTS)["ops"] == ["Sum"]


@pytest.mark.parametrize(("text", "op"), [(IF, "If"), (LOOP, "Loop")], ids=["If", "Loop"])
def test_a_body_is_thinned_where_the_fault_needs_the_op_around_it(tmp_path, text, op):
    record = run_triage(
        tmp_path, holding(text), StandIn(stops(op, when=lambda m, _: nodes_of(m, "Sin"))), INPUTS
    )
    assert (record["ops"], record["minimal"]) == ([op, "Sin"], True)
    assert run_triage(tmp_path, holding(text), StandIn(stops(op)), INPUTS)["ops"] == [op]
    reduced_model(tmp_path)
