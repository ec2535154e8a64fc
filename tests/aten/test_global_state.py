"""No lowering, failed or not, changes what PyTorch does next in the process."""

from contextlib import nullcontext

import pytest
import torch
from aten.programs import check, exported, randn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from harness.lowering import LoweringError, Unsupported, lower_torch
from harness.lowering.aten import registry, rule
from harness.lowering.primitives import Refuse


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    for name in ("RULES", "DECOMPOSITIONS", "REPLACED"):
        monkeypatch.setattr(registry, name, getattr(registry, name).copy())


def state():
    with forward_ad.dual_level():  # raises if a level was left open
        pass
    return (
        torch._C._functorch.get_dynamic_layer_stack_depth(),
        torch._C._len_torch_dispatch_stack(),
        torch._C._len_torch_function_stack(),
        repr((torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set())),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_autocast_dtype("cpu"),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cuda.flash_sdp_enabled(),
        torch.get_rng_state().tolist(),
    )


def mapped(x):
    return torch.vmap(torch.vmap(lambda row: row.erfinv() * row))(x)


def with_tangent(x):
    return torch.func.jvp(torch.erfinv, (x,), (x * 2,))


@pytest.mark.parametrize("function", [mapped, with_tangent])
@pytest.mark.parametrize("fault, reported", [(ValueError, LoweringError), (Refuse, Unsupported)])
def test_a_failure_inside_a_transform(function, fault, reported):
    program, before = exported(function, randn(2, 3) / 4), state()

    @rule("aten::erfinv")
    def fail(x):
        raise fault("planted")

    with pytest.raises(reported, match="planted"):
        lower_torch(program)
    assert state() == before


@pytest.mark.parametrize("fails", [False, True])
def test_a_graph_that_leaves_modes_on(fails):
    def switch_on():
        torch.set_default_dtype(torch.float64)
        torch.use_deterministic_algorithms(True)
        torch.backends.cuda.enable_flash_sdp(False)
        torch.amp.autocast_mode._enter_autocast("cpu", torch.float16)
        torch.device("cpu").__enter__()
        torch._C._push_on_torch_dispatch_stack(TorchDispatchMode())
        if fails:
            raise ValueError("planted")

    program, before = exported(torch.sin, randn(3)), state()
    with program.graph.inserting_before(program.graph.output_node()):
        program.graph.call_function(switch_on)
    with pytest.raises(LoweringError, match="planted") if fails else nullcontext():
        lower_torch(program)
    assert state() == before


def test_the_transforms_of_the_caller_are_kept_and_have_no_effect():
    program = exported(mapped, randn(2, 3) / 4)
    texts = []
    rows = torch.vmap(lambda row: texts.append(lower_torch(program).text()) or row + 1)(torch.zeros(2))
    assert rows.tolist() == [1, 1]
    assert texts == [lower_torch(program).text()]


def test_transforms_give_what_eager_gives():
    check(lambda x: (mapped(x), with_tangent(x)), (randn(2, 3) / 4,))
