"""What one PyTorch case needs or leaves behind, in a process that goes on to others."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from aten.programs import jit

from harness.core.compare import compare
from harness.core.options import CaseOptions
from harness.formats.torch.handles import TorchFormat
from harness.lowering import lower_torch

REGRESSIONS = Path(__file__).parents[2] / "suites" / "torch_e2e" / "regressions"


def load(path, position=0):
    return TorchFormat().cases(path, "file", CaseOptions())[position].load()


def saved(folder, module, *args):
    torch.export.save(torch.export.export(module, args), folder / "model.pt2")
    return folder / "model.pt2"


def test_a_reference_that_fails_inside_vmap_leaves_no_level_open(tmp_path):
    class Picks(torch.nn.Module):
        def forward(self, x, picks):
            return torch.vmap(lambda row, pick: row.gather(0, pick))(x, picks)

    subject = load(saved(tmp_path, Picks(), torch.randn(2, 3), torch.zeros(2, 1, dtype=torch.int64)))
    x, picks = subject.data_sets[0].inputs
    with pytest.raises(RuntimeError, match="out of bounds"):
        subject.references[0].run([x, picks + 9])
    assert torch._C._functorch.get_dynamic_layer_stack_depth() == 0
    assert load(REGRESSIONS / "embedding_bag_sum_offsets.pt2").data_sets


def test_the_switches_of_a_case_file_hold_for_its_cases_only(tmp_path):
    (tmp_path / "cases.py").write_text(
        "import torch\n"
        "from harness.cases.torch import case\n"
        "torch.set_default_dtype(torch.float64)\n"
        "torch.set_grad_enabled(False)\n"
        "@case(torch.arange(3), name='first')\n"
        "@case(torch.arange(4), name='second')\n"
        "def halves(x): return x / 2\n"
    )
    for position in (0, 1):
        subject = load(tmp_path / "cases.py", position)
        [result] = subject.references[0].run([subject.data_sets[0].inputs[0] + 7])
        assert result.dtype == "float64"
        assert torch.get_default_dtype() == torch.float32 and torch.is_grad_enabled()


def test_a_saved_buffer_with_two_names_is_one_tensor(tmp_path):
    class Tied(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))
            self.register_buffer("same", self.total)

        def forward(self, x):
            self.total.add_(x)
            return self.same * 2

    subject = load(saved(tmp_path, Tied(), torch.zeros(3)))
    function, [zeros] = jit(lower_torch(subject.model.program)), subject.data_sets[0].inputs
    for x in (zeros, zeros + 3):
        comparison = compare(function(x), subject.references[0].run([x]), None)
        assert comparison.ok, comparison.message


def test_a_quantised_program_loads_in_a_process_that_has_not_defined_its_ops():
    code = (
        "import sys, pathlib\n"
        "from harness.formats.torch.archives import load_archive\n"
        "print(*load_archive(pathlib.Path(sys.argv[1]), {}, {}, 0).ops)"
    )
    path = REGRESSIONS / "pt2e_quantize_dequantize_per_tensor.pt2"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert "quantized_decomposed.quantize_per_tensor" in done.stdout.split(), done.stderr
