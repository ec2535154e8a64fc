"""The `torch-compile` kind: a result is the backend's own, or there is no pass."""

import numpy as np
import pytest
from onnx_samples import NEG, stored_case

from harness.backends import get_config
from harness.core.errors import SkipCase, UsageError
from harness.core.failure import Failure

torch = pytest.importorskip("torch")

from harness.backends.whole_graph import WholeGraph, find_compiler  # noqa: E402

X = np.array([[1, -2, 3], [-4, 6, 0]], np.float32)


class Sine(torch.nn.Module):
    def forward(self, x):
        return x.sin()


def program(module=None, **options):
    return torch.export.export(module or Sine(), (torch.zeros(2, 3),), **options)


def eager(graph, examples):
    return graph.forward


def test_each_program_goes_to_the_backend_that_it_was_given():
    def cosine(graph, examples):
        return lambda x: (x.cos(),)

    exported = program()
    for compiler, expected in ((eager, np.sin), (cosine, np.cos), (eager, np.sin)):
        np.testing.assert_allclose(WholeGraph(exported, compiler)([X])[0], expected(X), rtol=1e-6)


@pytest.mark.parametrize(("error", "outcome"), [(ValueError, "error"), (NotImplementedError, "unsupported")])
def test_a_failing_backend_fails_even_where_errors_are_suppressed(error, outcome):
    def failing(graph, examples):
        raise error("no sin")

    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(Failure, match="no sin") as caught:
        WholeGraph(program(), failing)
    assert (caught.value.outcome, caught.value.stage) == (outcome, "compile")


def test_a_backend_that_asks_for_a_graph_break_fails():
    def breaking(graph, examples):
        raise torch._subclasses.fake_tensor.UnsupportedFakeTensorException("no")

    with pytest.raises(Failure):
        WholeGraph(program(), breaking)


def test_new_shapes_reach_the_backend_past_the_recompile_limit():
    compiled = []

    def counting(graph, examples):
        compiled.append(graph)
        return graph.forward

    with torch._dynamo.config.patch(recompile_limit=1):
        function = WholeGraph(program(dynamic_shapes=({0: torch.export.Dim.AUTO},)), counting)
        assert [function([np.ones((n, 3), np.float32)])[0].shape[0] for n in (5, 7, 1, 0)] == [5, 7, 1, 0]
    assert len(compiled) == 3  # one for any size, as the program has it, and those for 1 and 0


def test_nothing_passes_with_torch_compile_switched_off(monkeypatch):
    with (
        torch.compiler.set_stance("force_eager"),
        pytest.raises(Failure, match="without calling the backend"),
    ):
        WholeGraph(program(), eager)
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    with pytest.raises(UsageError, match="switched off"):
        find_compiler("eager")


def test_a_program_with_no_op_is_skipped():
    with pytest.raises(SkipCase, match="no op"):
        WholeGraph(program(torch.nn.Identity()), eager)


def test_weights_mutations_and_numbers_follow_the_convention():
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.tensor(2.0))
            self.register_buffer("calls", torch.zeros(()), persistent=False)

        def forward(self, x):
            self.calls += 1
            return {"y": (x * self.scale).bfloat16(), "positive": (x > 0).sum().item()}

    function = WholeGraph(program(Counting()), find_compiler("aot_eager"))
    for _ in range(2):
        y, positive, calls = function([X])
        assert (y.dtype.name, y.tolist(), positive, calls) == ("bfloat16", (2 * X).tolist(), 3, 1)


def test_an_unknown_name_is_a_usage_error():
    with pytest.raises(UsageError, match="did you mean 'inductor'"):
        find_compiler("inducter")


def test_an_onnx_case_is_skipped(config):
    from harness.runner import Settings
    from harness.runner.attempt import Attempt
    from harness.runner.messages import Task

    mine = config(backend="torch-compile", name="eager")
    attempt = Attempt(
        Task(stored_case(NEG, ([X], [-X])), mine), mine.backend, Settings(), None, lambda _: None
    )
    with pytest.raises(Failure, match="takes torch models") as caught:
        attempt.prepare()
    assert caught.value.outcome == "skipped"


def test_inductor_says_that_it_needs_a_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "needs a C++ compiler" in get_config("inductor").missing()


def test_inductor_compiles_a_kernel_of_its_own(monkeypatch, tmp_path):
    if missing := get_config("inductor").missing():
        pytest.skip(missing)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    # Probing the CPU's vector units and precompiling headers take several more runs of the C++ compiler.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}):
        [sines] = WholeGraph(program(), find_compiler("inductor"))([X])
    np.testing.assert_allclose(sines, np.sin(X), rtol=1e-6)
    assert any("sin(" in file.read_text() for file in (tmp_path / "inductor").rglob("*.cpp"))
