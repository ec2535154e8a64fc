import importlib.metadata

import pytest
import torch

from harness.backends import get_config
from harness.backends.mlir.frontends import import_model
from harness.core.compare import compare
from harness.core.failure import Failure
from harness.core.results import Outcome


@torch.library.custom_op("torch_cases::mystery", mutates_args=())
def mystery(x: torch.Tensor) -> torch.Tensor:
    return x + 1


mystery.register_fake(torch.empty_like)


def test_upstream_follows_the_convention(case_file, load, tmp_path):
    subject = load(
        case_file("""
        @case(torch.randn(3), 2, torch.randn(3))
        class Counter(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("total", torch.randn(3), persistent=False)

            def forward(self, x, n, y):
                self.total += x
                y.mul_(n)
                return None, x - 1, 7
        """)
    )
    backend = get_config("upstream-cpu").start()
    module = backend.import_model(subject.model, tmp_path)
    function = backend.load(backend.compile(module, tmp_path), module)
    for data_set in subject.data_sets:
        expected = subject.references[0].run(data_set.inputs)
        assert len(expected) == 4
        assert compare(function(data_set.inputs), expected, None).ok


def test_a_custom_op_with_no_rule_is_refused_with_its_line(case_file, load, tmp_path):
    subject = load(case_file("@case(torch.randn(3))\ndef f(x):\n    return torch.ops.torch_cases.mystery(x)"))
    with pytest.raises(Failure, match=r"torch_cases\.mystery.*register.*mine\.py:6") as refusal:
        get_config("native-cpu").start().import_model(subject.model, tmp_path)
    assert refusal.value.outcome == Outcome.UNSUPPORTED


def test_the_backend_is_an_entry_point():
    (entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="harness")
    assert entry.value == "harness.backends.dynamo:backend"


def test_torch_compile_runs_forward_and_backward_through_the_lowering(monkeypatch):
    from harness.backends.mlir import frontends

    lowered = []
    monkeypatch.setattr(frontends, "import_model", lambda *args: lowered.append(args) or import_model(*args))

    def model(x, weight):
        return (x @ weight).sin().T

    compiled = torch.compile(model, backend="harness", fullgraph=True)
    for _ in range(2):
        x, weight, gradient = torch.randn(2, 3), torch.randn(3, 4, requires_grad=True), torch.randn(4, 2)
        ours, theirs = compiled(x, weight), model(x, weight)
        torch.testing.assert_close(ours, theirs, check_stride=True)
        torch.testing.assert_close(*(torch.autograd.grad(y, weight, gradient) for y in (ours, theirs)))
    assert len(lowered) == 2


def test_torch_compile_does_not_fall_back_to_eager():
    with pytest.raises(RuntimeError, match=r"torch_cases\.mystery"):
        torch.compile(lambda x: mystery(x) * 2, backend="harness")(torch.ones(3))
