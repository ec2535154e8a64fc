import numpy as np
import pytest
from onnx_samples import load, load_path, reference_outputs


def passes(subject, implementation):
    """Whether an implementation, a function of the inputs, gets through every data set."""
    for index, data in enumerate(subject.data_sets):
        expected = data.expected or reference_outputs(subject, index)
        outputs = zip(implementation(*data.inputs), expected, strict=True)
        actual = [np.broadcast_to(got, want.shape).astype(want.dtype) for got, want in outputs]
        if subject.property_check.check(data.inputs, actual, expected):
            return False
    return True


@pytest.fixture
def rng():
    return np.random.default_rng(7)  # not the seed of the generated inputs


def test_bernoulli(rng):
    subject = load_path("onnx_node/test_bernoulli")
    assert all(passes(subject, lambda p: [rng.random(10) < p]) for _ in range(50))
    for wrong in (lambda p: [0], lambda p: [1], lambda p: [p], lambda p: [rng.random(10) > p]):
        assert not passes(subject, wrong)


def test_expanded_bernoulli_is_held_to_its_own_graph(rng):
    subject = load_path("onnx_node/test_bernoulli_expanded")
    comparison = np.greater if "Greater" in subject.ops else np.less
    assert passes(subject, lambda p: [comparison(rng.random(10), p)])
    assert not passes(subject, lambda p: [0])
    assert not passes(subject, lambda p: [1])


def test_training_dropout(rng):
    subject = load_path("onnx_node/test_training_dropout_mask")

    def dropout(x, ratio, _, scale=4, honest=True):
        kept = rng.random(x.shape) >= ratio
        return [x * kept * scale, kept if honest else ~kept]

    assert all(passes(subject, dropout) for _ in range(50))
    assert not passes(subject, lambda *a: dropout(*a, scale=1))
    assert not passes(subject, lambda *a: dropout(*a, honest=False))
    assert not passes(subject, lambda x, *_: [x * 4, True])
    assert not passes(subject, lambda x, *_: [0, False])


@pytest.mark.parametrize("name", ["test_training_dropout", "test_training_dropout_default"])
def test_dropout_without_a_mask(name):
    subject = load_path(f"onnx_node/{name}")
    assert passes(subject, lambda *_: subject.data_sets[0].expected)
    assert not passes(subject, lambda x, *_: [x])
    assert not passes(subject, lambda *_: [0])


@pytest.mark.parametrize("name", ["test_training_dropout_zero_ratio_mask", "test_dropout_default_ratio"])
def test_dropout_that_drops_nothing_is_compared_by_value(name):
    assert load_path(f"onnx_node/{name}").property_check is None


def test_uniform_and_normal(rng):
    uniform = load("() => (float[400] y) { y = RandomUniform<shape=[400], low=2.0, high=4.0>() }")
    assert passes(uniform, lambda: [rng.uniform(2, 4, 400)])
    for wrong in (3, rng.uniform(0, 1, 400), rng.uniform(2, 3, 400), np.nan):
        assert not passes(uniform, lambda wrong=wrong: [wrong])
    normal = load("(float[2000] x) => (float[2000] y) { y = RandomNormalLike(x) }")
    assert passes(normal, lambda x: [rng.normal(0, 1, 2000)])
    for wrong in (lambda x: [x], lambda x: [0], lambda x: [2 * x], lambda x: [rng.random(2000)]):
        assert not passes(normal, wrong)


def test_multinomial(rng):
    subject = load("(float[1,4] x) => (int32[1,900] y) { y = Multinomial<sample_size=900>(x) }", seed=3)
    assert passes(subject, lambda x: [(x + rng.gumbel(size=(900, 4))).argmax(axis=1)])
    for wrong in (lambda x: [x.argmax()], lambda x: [4], lambda x: [rng.integers(0, 4, 900)]):
        assert not passes(subject, wrong)


def test_outputs_computed_from_random_values_and_beside_them(rng):
    subject = load("""(float[500] x) => (float[500] y, float[500] z) {
        noise = RandomNormalLike<scale=0.5>(x) y = Add(x, noise) z = Neg(x) }""")
    assert passes(subject, lambda x: [x + rng.normal(0, 0.5, 500), -x])
    assert not passes(subject, lambda x: [x + rng.normal(0, 0.5, 500), x])
    assert not passes(subject, lambda x: [x, -x])
    assert not passes(subject, lambda x: [0, -x])
