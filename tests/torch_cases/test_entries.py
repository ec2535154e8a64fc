"""Samples are named by PyTorch's own order, so these need no survey of the databases."""

import numpy as np
import pytest
import torch

from harness.cases.torch import samples
from harness.cases.torch.entries import load_entry
from harness.cases.torch.survey import profile, rank
from harness.core.compare import compare
from harness.core.errors import SkipCase
from harness.formats.torch.randomness import unlike


def first_sample(entry, wanted, dtype="float32"):
    with samples.drawing(0):
        found = samples.op_samples(samples.op_infos()[entry], getattr(torch, dtype), False)
        index = next(i for i, sample in enumerate(found) if wanted(sample))
    subject = load_entry("opinfo", entry, dtype, str(index))
    inputs = subject.data_sets[0].inputs
    return subject, inputs, subject.references[0].run(inputs)


def is_matrix(sample):
    return sample.input.ndim == 2 and min(sample.input.shape) > 2


def test_a_sample_is_the_same_on_every_load_and_has_a_second_set():
    subject, inputs, expected = first_sample("sub", lambda s: is_matrix(s) and not s.kwargs)
    assert np.array_equal(expected[0], inputs[0] - inputs[1])
    assert (subject.ops, subject.property_check, subject.tolerance.reason) == (["aten.sub"], None, "")
    assert not np.array_equal(subject.data_sets[1].inputs[0], inputs[0])
    assert np.array_equal(first_sample("sub", lambda s: is_matrix(s) and not s.kwargs)[1][0], inputs[0])


@pytest.mark.parametrize(
    ("entry", "reason"), [("equal", "export it: .*aten.equal"), ("jiterator_unary", "run it")]
)
def test_what_pytorch_cannot_do_is_skipped_with_the_reason(entry, reason):
    with pytest.raises(SkipCase, match=f"PyTorch cannot {reason}"):
        load_entry("opinfo", entry, "float32", "0")


def test_backward_cases_take_an_output_gradient(run_graph):
    subject = load_entry("backward", "sin", "float32", "0")
    x, gradient = inputs = subject.data_sets[1].inputs
    for outputs in (subject.references[0].run(inputs), run_graph(subject, inputs)):
        assert compare(outputs, [np.cos(x) * gradient], None).ok


def test_a_module_in_training_mode_reports_its_statistics(run_graph):
    subject = load_entry("moduleinfo", "nn.BatchNorm2d", "float32", "train_0")
    inputs = subject.data_sets[1].inputs
    expected = subject.references[0].run(inputs)
    assert len(expected) == 4
    assert compare(run_graph(subject, inputs), expected, None).ok
    assert subject.model.program.state_dict["layer.bias"].all()


def test_only_tolerances_for_this_device_and_direction_are_taken():
    from torch.testing._internal.common_device_type import tol, toleranceOverride
    from torch.testing._internal.opinfo.core import DecorateInfo

    def declared(*where, backward=False, **options):
        override = DecorateInfo(
            toleranceOverride({torch.float32: tol(atol=0.01, rtol=1e-7)}), *where, **options
        )
        return samples.declared_tolerance(
            type("Info", (), {"decorators": [override]}), torch.float32, backward
        )

    assert (declared().rtol, declared().atol) == (None, 0.01)
    assert declared(device_type="cuda").atol is None
    assert declared("TestOperators", "test_grad").atol is None
    assert declared("TestOperators", "test_grad", backward=True).atol == 0.01


def test_pytorchs_atol_covers_rounding_but_not_a_tiny_output():
    tolerance = samples.declared_tolerance(samples.op_infos()["tanh"], torch.float32)
    expected = np.float32([1, 1e-3, 1e-4, 3e-6])
    assert compare([expected * np.float32([1, 1, 1, 0])], [expected], tolerance).ok
    assert not compare([expected * np.float32([1, 1, 0, 1])], [expected], tolerance).ok
    assert not compare([expected * 0], [expected * np.float32(1e-6)], tolerance).ok


def test_svd_may_flip_signs_only_in_pairs():
    subject, inputs, (u, s, vh) = first_sample("linalg.svd", is_matrix)

    def problem(*actual):
        return subject.property_check.check(inputs, actual, (u, s, vh))

    assert problem(-u, s, -vh) is None
    assert problem(-u, s, vh) and problem(2 * u, s, vh / 2) and problem(u, s * 1.001, vh)


def test_eigenpairs_may_be_reordered_but_must_belong_together():
    subject, inputs, (w, v) = first_sample("linalg.eig", is_matrix)
    assert subject.property_check.check(inputs, (w[::-1], v[:, ::-1] * 1j), (w, v)) is None
    assert subject.property_check.check(inputs, (w[::-1], v), (w, v))
    assert subject.property_check.check(inputs, (w, 0 * v), (w, v))


def test_tied_indices_may_swap_but_not_repeat():
    subject, inputs, expected = first_sample(
        "sort",
        lambda s: s.input.shape == (5, 5, 5) and s.args[:2] == (2, False) and not s.kwargs.get("stable"),
        "bool",
    )
    x, values = inputs[0], expected[0]
    last_first = x.shape[-1] - 1 - np.argsort(x[..., ::-1], axis=-1, kind="stable")
    repeated = np.where(values, x.argmax(-1)[..., None], x.argmin(-1)[..., None])
    assert subject.property_check.check(inputs, (values, last_first), expected) is None
    for wrong in (repeated, last_first[..., ::-1], last_first + 5):
        assert subject.property_check.check(inputs, (values, wrong), expected)


def test_dropout_must_drop_and_scale():
    subject, inputs, expected = first_sample(
        "nn.functional.dropout", lambda s: is_matrix(s) and s.kwargs == {"p": 0.5, "training": True}
    )
    x, keep = inputs[0], np.random.default_rng(0).random(inputs[0].shape) < 0.5
    assert subject.property_check.check(inputs, [x * keep * 2], expected) is None
    for wrong in (x, x * keep, x * 2, x * 0):
        assert subject.property_check.check(inputs, [wrong], expected)


def test_dropout_that_is_not_random_is_compared_exactly():
    subject, _, _ = first_sample("nn.functional.dropout", lambda s: s.kwargs == {"p": 1.0, "training": True})
    assert subject.property_check is None


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "standard_exponential", "random"])
def test_random_outputs_must_have_the_right_distribution(draw):
    generate = getattr(np.random.default_rng(0), draw)
    draws = generate((200, 150))
    assert [unlike(generate(150), draws) for _ in range(3)] == [None] * 3
    for wrong in (generate(150) + 1, generate(150) / 5, np.resize(generate(10), 150), np.full(150, np.nan)):
        assert unlike(wrong, draws)


def test_ranking_puts_varied_samples_first_and_degenerate_ones_last():
    arguments = [
        (torch.empty(0, 3), 0),
        (torch.empty(()), 0),
        *[(torch.empty(4, 4), 1)] * 2,
        (torch.empty(3), -1),
    ]
    assert rank([profile(str(i), sample) for i, sample in enumerate(arguments)]) == ["2", "4", "3", "1", "0"]
