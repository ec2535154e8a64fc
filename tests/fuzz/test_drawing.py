import hashlib
import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness.cases import CaseOptions, discover
from harness.cases.generated.dice import Dice, in_turn
from harness.cases.generated.onnx import schedule
from harness.cases.generated.onnx.graph import Graph
from harness.cases.generated.onnx.oracle import Rejected
from harness.core.errors import SkipCase, UsageError
from harness.formats.onnx import schemas


def cases(seed=1, **settings):
    options = CaseOptions(seed=seed, settings={key: str(value) for key, value in settings.items()})
    return discover(["fuzz"], options)[0].cases


def usable(chosen):
    for case in chosen:
        try:
            yield case.load()
        except SkipCase as reason:
            assert str(reason).startswith("dropped: ")


def digest(seed):
    whole = hashlib.sha256()
    for subject in usable(cases(seed, count=12, kind="op,graph")):
        whole.update(subject.model.proto.SerializeToString(deterministic=True))
        whole.update(repr([x.tolist() for x in subject.data_sets[0].inputs]).encode())
    return whole.hexdigest()


def test_a_seed_gives_the_same_cases_in_another_process_and_another_seed_others():
    script = f"import runpy; print(runpy.run_path({__file__!r})['digest'](5))"
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert other.stdout.strip() == digest(5) != digest(6)


def test_a_longer_run_starts_with_the_cases_of_a_shorter_one():
    assert [case.id for case in cases(count=70)][:40] == [case.id for case in cases(count=40)]


def test_every_op_comes_once_before_any_comes_again_and_is_valid():
    chosen = cases(count=len(schedule.ops()), kind="op")
    assert sorted(case.bundle.op for case in chosen) == schedule.ops()
    drawn = set()
    for subject in usable(chosen):
        onnx.checker.check_model(subject.model.proto)
        drawn.update(subject.ops)
    assert len(drawn) >= 175


def test_1500_cases_hold_every_dtype_of_every_op():
    drawn = {
        (c.bundle.op, name) for c in cases(count=1500) if hasattr(c, "bundle") for _, name in c.bundle.draws
    }
    newest = {op: min(schemas.versions(op)[-1].since_version, 28) for op in schedule.ops()}
    wanted = {(op, name) for op, opset in newest.items() for name in schedule.dtypes_at(op, max(opset, 7))}
    assert wanted <= drawn


def test_1500_cases_hold_the_versions_in_which_an_input_was_still_an_attribute():
    drawn = {(c.bundle.op, c.bundle.opset) for c in cases(count=1500) if hasattr(c, "bundle")}
    assert {("Clip", 7), ("Pad", 7), ("Split", 11), ("Unsqueeze", 11), ("TopK", 7), ("DFT", 17)} <= drawn


def test_graphs_are_valid_and_of_many_kinds():
    subjects = list(usable(cases(count=60, kind="graph")))
    assert len(subjects) >= 54
    for subject in subjects:
        onnx.checker.check_model(subject.model.proto, full_check=True)
    graphs = [subject.model.proto.graph for subject in subjects]
    assert min(len(g.node) for g in graphs) >= 2 and 15 < max(len(g.node) for g in graphs) <= 32
    facets = {facet for subject in subjects for own in subject.model.facets().values() for facet in own}
    assert {"shape:dynamic", "shape:broadcast"} <= facets
    assert {"If", "Loop"} <= {op for subject in subjects for op in subject.ops}


def test_no_pytorch_chain_draws_random_numbers(monkeypatch):
    torch = pytest.importorskip("torch")
    from harness.cases.generated import torch_chains
    from harness.cases.generated.dice import Dice

    bernoulli = [info for info in torch_chains._entries() if info.name == "bernoulli"]
    monkeypatch.setattr(torch_chains, "_entries", lambda: bernoulli)
    nearly_certain = torch.tensor([0.001, 0.999, 0.999])  # so that most seeds give the same numbers
    assert not any(torch_chains._next_link(Dice(seed), nearly_certain) for seed in range(20))


def test_a_pytorch_chain_has_several_ops_and_no_values_in_its_program():
    pytest.importorskip("torch")
    subjects = list(usable(cases(count=3, kind="torch")))
    assert subjects
    for subject in subjects:
        assert len(subject.ops) >= 2 and subject.model.program.example_inputs is None
        assert np.isfinite(subject.references[0].run(subject.data_sets[0].inputs)[0]).all()


def test_turns_give_every_option_once_and_the_early_ones_first():
    drawn = [in_turn("abcde", turn, "key", lambda letter: letter in "de") for turn in range(10)]
    assert set(drawn[:2]) == {"d", "e"} and sorted(drawn[:5]) == sorted(drawn[5:]) == list("abcde")


def test_a_report_aims_the_first_cases_at_what_it_has_not_tried(tmp_path):
    tried = set(schedule.dtypes_at("Abs", 13)) - {"int16"}
    rows = [f"a,Abs,dtype,{name},1,1" for name in tried] + ["a,Abs,dtype,int16,0,0"]
    (tmp_path / "coverage.csv").write_text("\n".join(["config,op,facet,value,cases,passed", *rows]))
    [first] = cases(count=1, op="Abs", aim=tmp_path)
    assert first.bundle.draws[0][1] == "int16"
    (tmp_path / "coverage.csv").write_text("case,config\n")
    with pytest.raises(UsageError, match="csv: not a report's"):
        cases(aim=tmp_path)


@pytest.mark.parametrize(
    ("ops", "values", "reason"),
    [
        (["Log"], np.float32([1, 0]), "overflow or a pole"),
        (["Exp"], np.float16([1, 10]), "overflow or a pole"),
        (["Neg"], np.int8([-128]), "overflow or a pole"),
        (["Sqrt", "Floor"], np.float32([2, 9]), "near a tie"),
        (["Sqrt", "ArgMax"], np.float32([5, 5.00001]), "near a tie"),
        (["Sqrt", "Floor"], np.float16([2, 6]), "near a tie"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_node_whose_answer_is_in_doubt_is_rejected(ops, values, reason):
    graph = Graph(17, Dice(0))
    value = graph.add(values, "input")
    for op in ops[:-1]:
        [value] = graph.apply(op, [value])
    with pytest.raises(Rejected, match=reason):
        graph.apply(ops[-1], [value])


def test_a_step_far_from_its_tie_or_on_exact_values_is_kept():
    graph = Graph(17, Dice(0))
    x = graph.add(np.float32([2, 6]), "input")
    assert graph.apply("Floor", [x])[0].data.tolist() == [2, 6]
    assert graph.apply("Floor", graph.apply("Sqrt", [x]))[0].data.tolist() == [1, 2]


def test_a_node_on_which_the_references_disagree_is_rejected(monkeypatch):
    from onnx.reference.ops.op_abs import Abs

    monkeypatch.setattr(Abs, "_run", lambda self, x: (np.abs(x) * np.float32(1.01),))
    graph = Graph(17, Dice(0))
    with pytest.raises(Rejected, match="the references disagree"):
        graph.apply("Abs", [graph.add(np.float32([1, -2]), "input")])
