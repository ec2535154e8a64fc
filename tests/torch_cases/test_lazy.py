"""Capture through Lazy Tensor Core: the route for cases, and `capture_lazy`."""

from pathlib import Path

import pytest
import torch
from aten.programs import jit, randn
from lowering.support import compile_lowered
from torch import nn
from torch.nn import functional

from harness.cases.torch import capture_lazy
from harness.core.compare import compare
from harness.core.errors import LoadError, SkipCase
from harness.core.options import CaseOptions
from harness.formats.torch.handles import TorchFormat
from harness.lowering import lower_torch

SUITE = Path(__file__).parents[2] / "suites" / "torch_e2e"
HEADER = "import torch\nfrom harness.cases.torch import case\n"


def load(path, name="", **settings):
    cases = TorchFormat().cases(path, "suite/file", CaseOptions(settings=settings))
    return next(case for case in cases if case.id.endswith(name)).load()


def lazy_case(tmp_path, text):
    (tmp_path / "cases.py").write_text(HEADER + text)
    return load(tmp_path / "cases.py", route="lazy")


def assert_passes_on_two_data_sets(subject):
    function = jit(lower_torch(subject.model.program))
    assert len(subject.data_sets) == 2
    for data_set in subject.data_sets:
        comparison = compare(function(*data_set.inputs), subject.references[0].run(data_set.inputs), None)
        assert comparison.ok, comparison.message


def test_a_training_step_with_adam_on_the_route():
    subject = load(SUITE / "training.py", "via_lazy/nll_loss_adam", route="lazy")
    assert {"aten.t_copy", "aten.tanh_backward"} <= set(subject.ops)  # Lazy Tensor Core's ops, not export's
    assert_passes_on_two_data_sets(subject)


def test_nothing_that_depends_on_inputs_becomes_a_constant(tmp_path):
    """Lazy Tensor Core runs `erfinv`, `where` and `split` eagerly, and takes data of rank 0 for numbers."""
    text = """
@case(torch.rand(4, 3), torch.tensor(1.0), torch.arange(3), training=True)
class Mixed(torch.nn.InstanceNorm1d):
    def __init__(self):
        super().__init__(4, track_running_stats=True)

    def forward(self, x, scale, counts):
        y = x * scale
        top, rest = torch.where(y > 0.5, y.erfinv(), y.cos()).split([1, 3])
        x[0].add_(top[0])
        last = counts[-2:].sum()
        others = last.bitwise_not(), y * last, scale * 0.5, counts * 2.5
        return super().forward(y), rest[:-1] + torch.ones(3, device=x.device), *others
"""
    assert_passes_on_two_data_sets(lazy_case(tmp_path, text))


def test_a_branch_on_a_value_is_checked_when_the_module_runs(tmp_path):
    subject = load(
        capture_lazy(lambda x: x + 1 if x.sum() > 0 else -x, torch.ones(3), path=tmp_path / "f.pt2")
    )
    function, [x] = compile_lowered(lower_torch(subject.model.program)), subject.data_sets[0].inputs
    assert function(x)[0].tolist() == (x + 1).tolist()
    with pytest.raises(Exception, match="a branch that these inputs do not take"):
        function(-x)


@pytest.mark.parametrize(
    "body, cause",
    [
        ("x * x.sum().item()", "reads a tensor's value"),
        ("x[x > 0]", "depends on values"),
        ("x.cpu().sin().to(x.device)", "copies a tensor to the CPU"),
        ("x + torch.rand(3)", "draws its numbers on the CPU"),
    ],
)
def test_what_no_graph_can_hold_is_skipped_with_the_cause(tmp_path, body, cause):
    with pytest.raises(SkipCase, match=f"Lazy Tensor Core cannot trace it: .*{cause}"):
        lazy_case(tmp_path, f"@case(torch.randn(3))\ndef f(x): return {body}")


def test_a_trace_that_differs_from_eager_is_not_given_to_a_compiler(tmp_path):
    with pytest.raises(LoadError, match="differs from eager"):
        lazy_case(tmp_path, "@case(torch.randn(3))\ndef f(x): return x + (x.device.type == 'lazy')")


def train(model, optimizer, loss_of, *batch):
    loss = loss_of(model, *batch)
    loss.backward()
    optimizer.step()
    return loss


def test_a_users_step_becomes_a_case_with_its_gradients(tmp_path):
    model = nn.Sequential(nn.Linear(4, 5, bias=False), nn.BatchNorm1d(5), nn.ReLU(), nn.Linear(5, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    args = model, optimizer, lambda f, x, y: functional.mse_loss(f(x), y), randn(6, 4), randn(6, 3)
    train(*args)
    optimizer.zero_grad()
    subject = load(capture_lazy(train, *args, path=tmp_path / "step.pt2"))
    assert_passes_on_two_data_sets(subject)

    loss = train(*args)  # the capture has left the originals alone, so this is the same step
    wanted = [loss, *(weight.grad for weight in model.parameters()), *model.parameters(), *model.buffers()]
    outputs = subject.references[0].run(subject.data_sets[0].inputs)
    torch.testing.assert_close(list(map(torch.tensor, outputs[: len(wanted)])), wanted)


def test_a_step_of_the_bert_of_transformers(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 1}
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=11, **sizes, **no_dropout))
    # Softmax cancels this bias, so its gradient is rounding alone, which no tolerance can judge.
    model.bert.encoder.layer[0].attention.self.key.bias.requires_grad_(False)
    tokens = torch.tensor([[3, 5, 7, 2], [9, 1, 0, 0]])

    def loss_of(model, tokens, mask):
        return model(tokens, attention_mask=mask, labels=tokens).loss

    args = model, torch.optim.SGD(model.parameters(), lr=0.1), loss_of, tokens, (tokens > 0).long()
    assert_passes_on_two_data_sets(load(capture_lazy(train, *args, path=tmp_path / "bert.pt2")))


def test_a_step_that_cannot_be_traced_writes_no_file(tmp_path):
    with pytest.raises(LoadError, match="reads a tensor's value"):
        capture_lazy(lambda x: print(x.sum().item()), randn(3), path=tmp_path / "step.pt2")
    assert not list(tmp_path.iterdir())
