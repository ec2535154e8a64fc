from pathlib import Path

import pytest
from sample_runs import CONFIGS, info, result

from harness.core.night import Night
from harness.core.results import Run
from harness.report.blame import blame_failures, disagreements
from harness.report.blockers import find_blockers
from harness.report.coverage import op_matrices, variant_matrix
from harness.report.suspects import find_suspects


def run(results, **fields):
    return Run(Path("run"), info(**fields), results)


def cells(matrix):
    return {name: [score and str(score) for score in scores] for name, scores in matrix.rows.items()}


def test_op_matrices_count_a_failure_against_its_suspects():
    onnx, aten = op_matrices(
        [
            result("a", ops=["Add", "Add"], opsets={"": 13}),
            result("b", "error", ops=["Add", "com.acme.Gate"], opsets={"": 14, "com.acme": 1}),
            result("c", "compiled", ops=["Add"], opsets={"": 15}, config="native-cuda"),
            result("d", ops=["Add"], opsets={"": 21}),
            result("e", "skipped", ops=["Add"], opsets={"": 9}),
            result("dynamic/a", "error", ops=["Add"], variant="dynamic"),
            result("f", ops=["aten.add.Tensor", "mylib.gate"]),
        ]
    )
    assert cells(onnx) == {"Add": ["2/2 (+1)", "0/1 (1 compiled)"], "com.acme.Gate": ["0/1", None]}
    assert onnx.opsets == {"Add": "13-15, 21", "com.acme.Gate": "1"}
    assert cells(aten) == {"aten.add.Tensor": ["1/1"], "mylib.gate": ["1/1"]}
    assert (onnx.fully_passing(), aten.fully_passing()) == ([(1, 2), (0, 1)], [(2, 2)])


def test_variants_stand_beside_the_plain_cases_of_their_suite():
    results = [result("a"), result("dynamic/a", "error", variant="dynamic"), result("x", suite="other")]
    assert cells(variant_matrix(results)) == {"(none)": ["1/1"], "dynamic": ["0/1"]}
    assert variant_matrix([result("a")]).rows == {}


@pytest.mark.parametrize(
    ("own", "other_frontend", "other_target", "side"),
    [
        (("error", "reference"), ("pass",), ("pass",), "case"),
        (("unsupported",), ("error",), ("unsupported",), "frontend"),
        (("error", "compile", "failed to legalize onnx.If"), ("error",), ("skipped",), "frontend"),
        (("mismatch",), ("pass",), ("mismatch",), "frontend"),
        (("mismatch",), ("mismatch",), ("pass",), "target"),
        (("mismatch",), ("pass",), ("pass",), "pairing"),
        (("crash",), ("crash",), ("skipped",), "probably target"),
        (("mismatch",), ("unsupported",), ("mismatch",), "probably frontend"),
        (("mismatch",), ("mismatch",), ("mismatch",), "undecided"),
        (("error", "compile"), ("unsupported",), ("compiled",), "target"),
        (("mismatch",), ("unsupported",), ("compiled",), "undecided"),
    ],
)
def test_a_failure_is_put_down_to_a_side(own, other_frontend, other_target, side):
    results = [
        result("a", *own),
        result("a", *other_frontend, config="upstream-cpu"),
        result("a", *other_target, config="native-vmvx"),
    ]
    assert blame_failures(results, CONFIGS)["ops/a", "native-cpu"].side == side


def test_a_config_that_shares_nothing_is_no_evidence():
    results = [result("a", "mismatch", config="upstream-cpu"), result("a", config="native-vmvx")]
    for configs in (CONFIGS, {}):
        assert blame_failures(results, configs)["ops/a", "upstream-cpu"].side == "undecided"


def test_disagreements_are_grouped_by_what_each_config_did():
    outcomes = {
        "a": ("pass", "error"),
        "b": ("pass", "crash"),
        "c": ("error", "pass"),
        "d": ("error", "crash"),
    }
    outcomes |= {"e": ("pass", "pass"), "f": ("skipped", "error")}
    results = [
        result(n, o, config=c) for n, pair in outcomes.items() for o, c in zip(pair, "xy", strict=True)
    ]
    assert list(disagreements(results, ["x", "y"]).items()) == [
        (("pass", "fail"), ["ops/a", "ops/b"]),
        (("fail", "pass"), ["ops/c"]),
    ]


def test_blockers_join_model_failures_to_op_cases():
    op_cases = [
        result("add", ops=["Add"]),
        result("add_wrong", "mismatch", signature="values", ops=["Add"]),
        result("lstm_expanded", "error", signature="no loops", ops=["LSTM", "Add"]),
        result("lstm", "error", signature="no loops", ops=["LSTM"]),
        result("conv", ops=["Conv"]),
        result("conv_3d", "crash", signature="SIGSEGV in tiling", ops=["Conv"]),
        result("add", "error", ops=["Add"], config="native-vmvx"),
    ]
    refusal = "2 ops have no lowering\n  com.acme.Gate  2 nodes\n  Det  1 node, after Add"
    models = [
        result("fine", suite="models", ops=["Add"]),
        result("speech", "error", signature="reworded", suite="models", ops=["Add", "LSTM"]),
        result("both", "crash", signature="SIGSEGV in tiling", suite="models", ops=["Conv", "LSTM"]),
        result("named", "error", signature="illegal onnx.LSTM.", suite="models", ops=["LSTM", "Conv"]),
        result("custom", "unsupported", message=refusal, suite="models", ops=["Add", "Det", "com.acme.Gate"]),
        result("wrong", "mismatch", signature="values", suite="models", ops=["Add"]),
        result("unread", "error", "load", "cut off", suite="models", ops=["LSTM"]),
    ]
    blockers = find_blockers(models, op_cases)
    assert [(str(b.what), len(b.models), len(b.alone), b.cases) for b in blockers] == [
        ("LSTM", 3, 2, ["ops/lstm", "ops/lstm_expanded"]),
        ("error at load: cut off", 1, 1, []),
        ("mismatch at compare: values", 1, 1, ["ops/add_wrong"]),
        ("Conv", 1, 0, ["ops/conv_3d"]),
        ("Det", 1, 0, []),
        ("com.acme.Gate", 1, 0, []),
    ]


def test_a_missing_shard_and_an_interrupted_run_are_named():
    night = Night(Path("night"), [run([], shard="1/3"), run([], shard="3/3", finished=False)])
    assert list(night.gaps()) == [
        "The run run stopped early, after 0 results.",
        "Only 2 of 3 shards are here (1, 3).",
    ]


@pytest.mark.parametrize(
    ("ops", "signature", "suspects"),
    [
        (["Add"], "", {"Add"}),
        (["Add", "Mul"], "", set()),
        (["Add", "Loop"], "", {"Loop"}),
        (["Add", "Loop", "Scan"], "", {"Scan"}),
        (["Add", "Scan"], "illegal onnx.Add", {"Add"}),
    ],
)
def test_an_op_with_passing_cases_of_its_own_is_blamed_only_by_name(ops, signature, suspects):
    others = [result("add", ops=["Add"]), result("mul", ops=["Mul"]), result("loop", ops=["Loop", "Add"])]
    others.append(result("scan", ops=["Scan"], config="native-vmvx"))
    failure = result("expanded", "error", signature=signature, ops=ops)
    assert find_suspects([*others, failure]) == {("ops/expanded", "native-cpu"): suspects}
