import numpy as np
import pytest

from harness.core.compare import compare
from harness.core.errors import LoadError
from harness.core.store import keeping_in
from harness.runner.cache import run_store

STATEFUL = """
    @case(torch.tensor([1.0, 2.0]), 3, torch.tensor([10.0, 20.0]), kwargs={"last": torch.tensor([5.0, 6.0])})
    class Stateful(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("untouched", torch.ones(2))
            self.register_buffer("total", torch.tensor([100.0, 200.0]))

        def forward(self, a, n, b, *, last):
            last.neg_()
            self.total += a * self.untouched
            a[0] = 0
            return {"x": b * n, "nothing": None, "numbers": (7, 0.5, True)}
"""


def outputs(subject, data_set=0):
    return subject.references[0].run(subject.data_sets[data_set].inputs)


def test_outputs_are_results_then_mutated_inputs_then_buffers(case_file, load, run_graph):
    subject = load(case_file(STATEFUL))
    inputs = subject.data_sets[0].inputs
    assert [x.tolist() for x in inputs] == [[1, 2], [10, 20], [5, 6]]
    assert [x.tolist() for x in outputs(subject)] == [[30, 60], 7, 0.5, True, [0, 2], [-5, -6], [101, 202]]
    assert [x.dtype.name for x in outputs(subject)[1:4]] == ["int64", "float64", "bool"]
    assert compare(run_graph(subject, inputs), outputs(subject), None).ok


def test_every_run_starts_from_the_saved_state(case_file, load):
    subject = load(case_file(STATEFUL))
    for _ in range(2):
        assert subject.references[0].run([np.float32([3, 4])] * 3)[-1].tolist() == [103, 204]
    assert subject.model.program.state_dict["total"].tolist() == [100, 200]


@pytest.mark.parametrize("momentum", [0.0, 0.5])
def test_batch_norm_statistics_count_as_mutated_even_if_unchanged(case_file, load, run_graph, momentum):
    subject = load(
        case_file(f"""
        @case(torch.randn(4, 3), torch.randn(3), torch.rand(3))
        def norm(x, mean, variance):
            return torch.nn.functional.batch_norm(x, mean, variance, training=True, momentum={momentum})
        """)
    )
    assert len(outputs(subject)) == 3
    assert compare(run_graph(subject, subject.data_sets[0].inputs), outputs(subject), None).ok


def test_a_mutation_that_export_misses_is_still_expected(case_file, load, run_graph):
    subject = load(
        case_file("""
        @case(torch.randn(3))
        def hidden(x):
            if not torch.compiler.is_exporting():
                x.numpy()[0] = 9
            return torch.ones(2)
        """)
    )
    actual = run_graph(subject, subject.data_sets[0].inputs)
    assert compare(actual, outputs(subject), None).signature == "wrong output count"


def test_every_input_differs_in_the_second_set_and_the_program_holds_none(case_file, load):
    subject = load(
        case_file("""
        @case(torch.randn(4, 3), torch.tensor([2, 0, 3]), torch.tensor([True, False, False]), torch.tensor(4))
        def pick(x, rows, mask, offset):
            return x[rows] * mask + offset
        """)
    )
    first, second = (data_set.inputs for data_set in subject.data_sets)
    assert not any(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
    assert subject.model.program.example_inputs is None


def test_dynamic_sizes_differ_in_the_second_set(case_file, load):
    subject = load(
        case_file("""
        rows = torch.export.Dim("rows", max=9)

        @case(torch.randn(4, 3), torch.randn(8), dynamic_shapes=[{0: rows}, {0: 2 * rows}])
        def fold(x, y):
            return x.sum(1) + y[::2]
        """)
    )
    assert [x.shape for x in subject.data_sets[1].inputs] == [(5, 3), (10,)]


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "complex64"])
def test_values_survive_the_trip_through_numpy(dtype):
    import torch

    from harness.formats.torch.arrays import to_array, to_tensor

    array = to_array(torch.tensor([[1.5, -2.0], [0.25, 3.0]]).to(getattr(torch, dtype)).T)
    assert (array.dtype.name, array.astype(complex).tolist()) == (dtype, [[1.5, 0.25], [-2, 3]])
    assert to_tensor(array).to(torch.complex64).tolist() == [[1.5, 0.25], [-2, 3]]


def test_a_training_step_gives_loss_gradients_weights_and_state(case_file, load, run_graph):
    subject = load(
        case_file("""
        @case(torch.tensor([1.0, 2.0]), optimizer=lambda p: torch.optim.SGD(p, lr=0.5, momentum=0.5))
        class Dot(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))

            def forward(self, x):
                return self.weight @ x
        """)
    )
    # The warm-up step leaves weights [2.5, 3] and momentum [1, 2].
    assert [x.tolist() for x in outputs(subject)] == [8.5, [1, 2], [1.75, 1.5], [1.5, 3]]
    assert compare(run_graph(subject, subject.data_sets[1].inputs), outputs(subject, 1), None).ok


def test_adam_does_not_bake_in_its_step_count(case_file, load, run_graph):
    subject = load(
        case_file("""
        @case(torch.randn(4, 3), optimizer=lambda p: torch.optim.Adam(p, lr=0.5))
        class Fit(torch.nn.Linear):
            def __init__(self):
                super().__init__(3, 2, bias=False)

            def forward(self, x):
                return super().forward(x).square().mean()
        """)
    )
    assert [data_set.inputs[1].item() for data_set in subject.data_sets] == [1, 2]
    assert compare(run_graph(subject, subject.data_sets[1].inputs), outputs(subject, 1), None).ok


def test_numpy_functions_are_judged_by_numpy(case_file, load, run_graph):
    subject = load(
        case_file("""
        @case(np.array([1.0, 2.0, 4.0]), 2)
        def smooth(x, scale):
            x[1:] = x[1:] - x[:-1]
            return np.sum(x) * scale
        """)
    )
    assert subject.references[0].name == "numpy"
    assert [x.tolist() for x in outputs(subject)] == [8, [1, 1, 2]]
    assert compare(run_graph(subject, subject.data_sets[1].inputs), outputs(subject, 1), None).ok


def test_a_case_that_cannot_be_exported_is_an_error_with_the_cause(case_file, load):
    path = case_file("""
        @case(torch.randn(3))
        def branchy(x):
            return x if x.sum() > 0 else -x
        """)
    with pytest.raises(LoadError, match=r"mine.py: branchy: PyTorch cannot export it: .*data-dependent"):
        load(path)


def test_an_error_in_the_file_names_its_line(case_file, load):
    with pytest.raises(LoadError, match=r"mine.py:4: NameError"):
        load(case_file("@case(missing)\ndef f(x): return x"))


def test_the_onnx_route_keeps_mutations_and_the_reference(case_file, load):
    import onnxruntime

    subject = load(case_file(STATEFUL), settings={"route": "onnx"})
    session = onnxruntime.InferenceSession(subject.model.proto.SerializeToString())
    feed = dict(zip([value.name for value in session.get_inputs()], subject.data_sets[1].inputs, strict=True))
    assert "Neg" in subject.ops
    assert compare(session.run(None, feed), outputs(subject, 1), None).ok


def test_a_wrong_onnx_export_is_not_blamed_on_a_compiler(case_file, load):
    path = case_file("""
        @case(torch.randn(3))
        def two_faced(x):
            return x + (1 if torch.compiler.is_exporting() else 2)
        """)
    with pytest.raises(LoadError, match="the ONNX export differs from PyTorch under onnxruntime"):
        load(path, settings={"route": "onnx"})


def test_an_onnx_export_is_reused_only_for_the_same_graph_and_weights(case_file, load, tmp_path, monkeypatch):
    import torch

    exports, export = [], torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", lambda *a, **k: exports.append(1) or export(*a, **k))
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    cache = run_store(1 << 30)

    def count_after(weight="1.0", op="+", size=3):
        body = f"W = torch.full([1], {weight})\n@case(torch.randn({size}))\ndef f(x): return x {op} W"
        with keeping_in(cache):
            load(case_file(body), settings={"route": "onnx"})
        return len(exports)

    assert [count_after(), count_after()] == [1, 1]
    assert [count_after(weight="2.25"), count_after(op=" *"), count_after(size=400)] == [2, 3, 4]
    for file in cache.folder.iterdir():
        file.write_bytes(file.read_bytes()[:-1])
    assert count_after() == 5
