"""PyTorch programs, against a stand-in that runs the exported graph and swaps one op for another."""

import json

import pytest
from triage_stand_in import CONFIG

from harness.cases import discover
from harness.core.compare import compare
from harness.core.results import Outcome, Result, Stage
from harness.runner import Evaluation
from harness.triage import Options, triage

torch = pytest.importorskip("torch")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Linear(6, 8), torch.nn.Linear(8, 3)

    def forward(self, x, scale: int):
        x = self.first(x).relu_() * scale
        x = x.reshape(x.shape[0], 2, 4).sort(-1).values
        return self.last(x.sin().flatten(1)) + x.shape[0]


class Branching(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.abs().sin() + 1, lambda x: x.neg(), (x * 2,)) - 1


def wrong_sin(when=lambda node: True):
    from harness.formats.torch.arrays import to_array, to_tensor
    from harness.formats.torch.eager import user_inputs

    def evaluate(case, config):
        subject = case.load()
        program, data = subject.model.program, subject.data_sets[0]
        expected = list(subject.references[0].run(data.inputs))
        module = program.module(check_guards=False)
        for each in (each for each in module.modules() if isinstance(each, torch.fx.GraphModule)):
            for node in filter(
                when, each.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
            ):
                node.target = torch.ops.aten.cos.default
            each.recompile()
        tensors = map(to_tensor, data.inputs)
        results = module(
            *(getattr(spec.arg, "value", None) or next(tensors) for spec in user_inputs(program))
        )
        actual = [to_array(x) for x in torch.utils._pytree.tree_leaves(results)]
        seen = compare(actual, expected[: len(actual)], None)
        outcome = Outcome.PASS if seen.ok else Outcome.MISMATCH
        result = Result(case.id, config.name, outcome, Stage.COMPARE, signature=seen.signature)
        return Evaluation(result, [actual], [expected])

    return evaluate


def reduce(tmp_path, program, evaluate):
    torch.export.save(program, tmp_path / "model.pt2")
    [case] = discover([str(tmp_path / "model.pt2")])[0].cases
    triage(case, CONFIG, tmp_path / "out", evaluate, Options())
    reduced = torch.export.load(tmp_path / "out" / "case" / "model.pt2")
    return json.loads((tmp_path / "out" / "triage.json").read_text()), reduced


@pytest.mark.parametrize("needs_dynamic", [False, True])
def test_a_model_with_weights_tuples_and_a_dynamic_batch(tmp_path, needs_dynamic):
    torch.manual_seed(0)
    program = torch.export.export(
        Model(), (torch.randn(5, 6), 2), dynamic_shapes=({0: torch.export.Dim.DYNAMIC}, None)
    )
    fault = wrong_sin(lambda node: not needs_dynamic or isinstance(node.meta["val"].shape[0], torch.SymInt))
    record, reduced = reduce(tmp_path, program, fault)
    assert (record["status"], record["ops"], record["minimal"]) == ("reduced", ["aten.sin"], True)
    assert record["checks"] <= 20
    assert bool(reduced.range_constraints) == needs_dynamic == bool(record["needs"])
    assert reduced.example_inputs[0][0].shape == (2 if needs_dynamic else 1, 1, 1)


def test_the_op_comes_out_of_a_branch(tmp_path):
    record, _ = reduce(tmp_path, torch.export.export(Branching(), (torch.ones(3),)), wrong_sin())
    assert record["ops"] == ["aten.sin"]
