import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from harness.core.compare import compare
from harness.core.errors import LoadError, UndefinedOp

REGRESSIONS = Path(__file__).parents[2] / "suites" / "torch_e2e" / "regressions"

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.0, 2.0, 3.0]))

    def forward(self, x):
        return torch.relu(x * self.weight)


@pytest.fixture(scope="module")
def without_examples(tmp_path_factory):
    program = torch.export.export(
        Scale(), (torch.ones(4, 3),), dynamic_shapes=[{0: torch.export.Dim("n", max=9)}]
    )
    program.example_inputs = None
    path = tmp_path_factory.mktemp("archives") / "scale.pt2"
    torch.export.save(program, path)
    return path


def saved(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    return {"x": tmp_path / "x.npy"}


def assert_scales(subject, run_graph):
    for data_set in subject.data_sets:
        right = [np.maximum(data_set.inputs[0] * np.float32([1, 2, 3]), 0)]
        assert compare(subject.references[0].run(data_set.inputs), right, None).ok
        assert compare(run_graph(subject, data_set.inputs), right, None).ok


def test_a_saved_program_reports_its_mutated_input(load):
    subject = load(REGRESSIONS / "index_copy_mutates_input.pt2")
    cache, at, rows = inputs = subject.data_sets[1].inputs
    total, new_cache = subject.references[0].run(inputs)
    assert np.array_equal(new_cache[:, at], rows) and not np.array_equal(new_cache, cache)
    assert np.allclose(total, new_cache.sum(1), atol=1e-5)


def test_inputs_are_generated_at_two_sizes(load, run_graph, without_examples):
    subject = load(without_examples)
    assert len({data_set.inputs[0].shape for data_set in subject.data_sets}) == 2
    assert_scales(subject, run_graph)


def test_given_inputs_are_used_and_checked(load, without_examples, tmp_path):
    subject = load(without_examples, inputs=saved(tmp_path, np.full((7, 3), 2, np.float32)))
    assert subject.references[0].run(subject.data_sets[0].inputs)[0].tolist() == [[2, 4, 6]] * 7
    with pytest.raises(LoadError, match=r"--input x is float32\[7, 2\]"):
        load(without_examples, inputs=saved(tmp_path, np.ones((7, 2), np.float32)))
    with pytest.raises(LoadError, match="--input y: the program has x"):
        load(without_examples, inputs={"y": tmp_path / "x.npy"})


def test_a_dimension_is_set_by_input_and_axis(load, without_examples):
    assert load(without_examples, dims={"x.0": 6}).data_sets[0].inputs[0].shape == (6, 3)
    with pytest.raises(LoadError, match="outside"):
        load(without_examples, dims={"x.0": 60})


def test_a_traced_archive_brings_its_inputs(load, run_graph, tmp_path):
    torch.jit.trace(Scale(), torch.randn(2, 3)).save(tmp_path / "traced.pt")
    subject = load(tmp_path / "traced.pt")
    assert len(subject.data_sets) == 2
    assert_scales(subject, run_graph)


def test_a_scripted_archive_asks_for_its_inputs(load, run_graph, tmp_path):
    torch.jit.script(Scale()).save(tmp_path / "scripted.pt")
    with pytest.raises(LoadError, match=r"add --input x=FILE\.npy"):
        load(tmp_path / "scripted.pt")
    assert_scales(load(tmp_path / "scripted.pt", inputs=saved(tmp_path, np.float32([[1, -1, 2]]))), run_graph)
    np.savez(tmp_path / "scripted.npz", x=np.float32([[1, -1, 2], [4, 5, 6]]))
    assert load(tmp_path / "scripted.pt").data_sets[0].inputs[0].tolist() == [[1, -1, 2], [4, 5, 6]]


def test_files_with_no_program_say_what_they_are(load, tmp_path, without_examples):
    torch.save(Scale().state_dict(), tmp_path / "weights.pt")
    (tmp_path / "cut.pt2").write_bytes(without_examples.read_bytes()[:500])
    with pytest.raises(LoadError, match=r"weights\.pt: holds weights"):
        load(tmp_path / "weights.pt")
    with pytest.raises(LoadError, match=r"cut\.pt2: not a torch\.export or TorchScript archive"):
        load(tmp_path / "cut.pt2")


def test_an_undefined_custom_op_is_named_with_its_line(load, tmp_path, without_examples):
    with zipfile.ZipFile(without_examples) as old, zipfile.ZipFile(tmp_path / "custom.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"torch.ops.aten.relu", b"torch.ops.acme.gate"))
    with pytest.raises(UndefinedOp, match=r"(?s)acme\.gate is called at .*test_archives\.py:\d+.*--rules"):
        load(tmp_path / "custom.pt2")
