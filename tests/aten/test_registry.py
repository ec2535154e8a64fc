import numpy as np
import pytest
import torch
from aten.programs import check, exported, jit, randn
from torch.fx.experimental.proxy_tensor import make_fx

from harness.lowering import LoweringError, Unsupported, load_rules, lower_fx, lower_torch, torch_op_support
from harness.lowering.aten import decomposition, mutate, registry, rule
from harness.lowering.aten.variants import how_lowered


@torch.library.custom_op("aten_tests::gate", mutates_args=())
def gate(x: torch.Tensor, scale: float = 2.0) -> torch.Tensor:
    return torch.from_numpy(np.tanh(x.numpy()) * np.float32(scale))


@torch.library.custom_op("aten_tests::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.numpy()[...] += 1


gate.register_fake(lambda x, scale=2.0: torch.empty_like(x))


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    for name in ("RULES", "DECOMPOSITIONS", "REPLACED"):
        monkeypatch.setattr(registry, name, getattr(registry, name).copy())


def gated(x):
    return gate(gate(x) + 1, 3.0)


def test_every_core_op_has_a_lowering():
    names = [
        name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if "aten::" in name
    ]
    ops = [
        getattr(getattr(torch.ops.aten, a), b or "default") for a, _, b in (n.partition(".") for n in names)
    ]
    core = [op for op in ops if torch.Tag.core in op.tags]
    assert len(core) > 150
    assert [str(op) for op in core if how_lowered(op) == "none"] == []


def test_no_op_has_two_rules():
    assert [name for name in registry.REPLACED if name.startswith(("aten.", "prims."))] == []


def test_one_pass_names_every_missing_op_with_its_line_and_the_way_out():
    def function(x):
        y = gated(x)
        bump(y)
        return y

    program = exported(function, randn(3))
    with pytest.raises(Unsupported) as caught:
        lower_torch(program)
    assert [(r.op, r.count) for r in caught.value.refusals] == [
        ("aten_tests.gate", 2),
        ("aten_tests.bump", 1),
    ]
    reason = caught.value.refusals[0].reason
    assert f"test_registry.py:{function.__code__.co_firstlineno + 1}" in reason
    assert "register a rule or a decomposition" in reason
    assert {use.op: use.how for use in torch_op_support(program)} == {
        "aten_tests.gate": "none",
        "aten.add": "rule",
        "aten_tests.bump": "none",
    }


def test_a_rule_from_a_file(tmp_path):
    path = tmp_path / "rules.py"
    path.write_text(
        "from harness.lowering.aten import rule\n"
        "from harness.lowering.core.functions import tanh\n"
        "rule('aten_tests::gate')(lambda x, scale: tanh(x) * scale)\n"
    )
    load_rules(str(path))
    check(gated, (randn(3),))


def test_a_decomposition():
    decomposition(gate)(lambda x, scale=2.0: x.tanh() * scale)
    check(gated, (randn(3),))


def test_a_rule_that_writes_to_its_argument():
    rule(bump)(lambda x: mutate(x, x + 1))
    check(lambda x: bump(x[1]), (randn(3, 2),))


def test_a_rule_with_the_wrong_shape_is_blamed():
    rule(gate)(lambda x, scale: x[1:])
    with pytest.raises(LoweringError, match=r"aten_tests.gate \(node gate\).*shape \[2\]"):
        lower_torch(exported(gated, randn(3)))


def test_a_decomposition_into_itself_is_refused():
    decomposition(gate)(gate)
    with pytest.raises(Unsupported, match=r"aten_tests\.gate"):
        lower_torch(exported(gated, randn(3)))


def test_an_fx_graph_with_symbolic_sizes():
    graph = make_fx(lambda x, y: (x.add_(y).sum(0), None), tracing_mode="symbolic")(randn(3, 2), randn(2))
    x, y = randn(5, 4), randn(4)
    total, changed = jit(lower_fx(graph))(x.numpy(), y.numpy())
    np.testing.assert_allclose(changed, x + y)
    np.testing.assert_allclose(total, (x + y).sum(0), rtol=1e-5)


def test_ops_carry_their_nodes_and_weights_are_not_copied():
    layer = torch.nn.Linear(64, 64)
    lowered = lower_torch(exported(layer, randn(2, 64)))
    assert '"linear"' in lowered.text() and '"aten.linear"' in lowered.text()
    with torch.no_grad():
        layer.weight.zero_()
    np.testing.assert_array_equal(jit(lowered)(randn(2, 64).numpy())[0][0], layer.bias.detach())
