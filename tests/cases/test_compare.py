import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from harness.core.case import Tolerance
from harness.core.compare import compare

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
ONNX = Tolerance(1e-3, 1e-7)
HUGE = Tolerance(1e6, 1e6, "anything goes")
NARROW = [ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu]
shapes = hnp.array_shapes(min_dims=0, max_dims=3, max_side=4)
floats = hnp.arrays(st.sampled_from([np.float16, np.float32, np.float64]), shapes)
integers = hnp.arrays(
    hnp.integer_dtypes(endianness="=") | hnp.unsigned_integer_dtypes(endianness="="), shapes
)
anything = hnp.arrays(st.sampled_from([np.bool_, np.complex64]), shapes) | floats | integers
tolerances = st.sampled_from([None, ONNX, HUGE])


def f32(*values):
    return np.array(values, np.float32)


def changed(array, place, value):
    copy = array.copy()
    copy.flat[place % array.size] = value
    return copy


@seeded
@given(anything, tolerances)
def test_an_array_matches_itself(array, tolerance):
    result = compare([array.copy()], [array], tolerance)
    assert result.ok
    assert not result.max_error


@seeded
@given(integers, st.integers(0, 99), tolerances)
def test_an_integer_off_by_one_never_passes(array, place, tolerance):
    wrong = changed(array, place, array.flat[place % array.size] ^ 1)
    result = compare([wrong], [array], tolerance)
    assert (result.ok, result.max_error) == (False, 1)


@seeded
@given(floats, st.integers(0, 99), st.permutations([np.nan, np.inf, -np.inf, 1.0]), tolerances)
def test_special_values_must_be_in_the_same_places(array, place, values, tolerance):
    assert not compare([changed(array, place, values[0])], [changed(array, place, values[1])], tolerance).ok


@seeded
@given(anything, tolerances)
def test_shapes_do_not_broadcast(array, tolerance):
    assert compare([array[None]], [array], tolerance, values=False).signature == "wrong shape"


@seeded
@given(
    st.integers(0, 2**32), st.integers(-30, 30), st.sampled_from([np.float32, np.float64, ml_dtypes.bfloat16])
)
def test_the_verdict_holds_at_any_scale(seed, exponent, dtype):
    expected = (np.random.default_rng(seed).uniform(1, 2, 20) * 10.0**exponent).astype(dtype)
    assert compare([np.nextafter(expected, np.array(np.inf, dtype))], [expected], None).ok
    for tolerance in (None, ONNX):
        assert not compare([np.zeros_like(expected)], [expected], tolerance).ok
        assert not compare(
            [changed(expected, seed, expected[seed % 20] * dtype(1.1))], [expected], tolerance
        ).ok


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("tolerance", [None, ONNX])
def test_neighbouring_one_byte_floats_differ(dtype, tolerance):
    expected = np.array([1, 2, 7], np.uint8).view(dtype)
    assert not compare([np.array([2, 2, 7], np.uint8).view(dtype)], [expected], tolerance).ok


@pytest.mark.parametrize(
    ("actual", "expected", "signature"),
    [
        ([f32(1)], [f32(1), f32(2)], "wrong output count"),
        ([f32(1), f32(2)], [f32(1), f32(3)], "wrong values"),
        ([f32(1)], [np.array([1.0])], "wrong dtype"),
        ([np.int8([1])], [np.uint8([1])], "wrong dtype"),
        ([np.array([1], ml_dtypes.int4)], [np.array([1], ml_dtypes.uint4)], "wrong dtype"),
        ([np.array([1], ml_dtypes.int4)], [np.array([-1], ml_dtypes.int4)], "wrong values"),
        ([np.int64([2**62])], [np.int64([2**62 + 1])], "wrong values"),
        ([np.array([True])], [np.array([False])], "wrong values"),
        ([np.array(["a"], object)], [np.array(["b"], object)], "wrong values"),
        ([np.zeros((0, 2))], [np.zeros((2, 0))], "wrong shape"),
        ([f32(np.nan)], [f32(1)], "NaN in other places"),
        ([f32(np.inf)], [f32(-np.inf)], "wrong infinity"),
        ([np.array([1e308])], [np.array([-1e308])], "wrong values"),
        ([np.array([complex(np.inf, 1)])], [np.array([complex(np.inf, 2)])], "wrong values"),
        ([np.array([1 + 1j])], [np.array([1 - 1j])], "wrong values"),
        ([f32(0.1).astype(np.float64)], [np.array([0.1])], "wrong values"),
        ([f32(-3e38, -3e38, -3e38, 1.01)], [f32(-3e38, -3e38, -3e38, 1)], "wrong values"),
        ([[f32(1)]], [f32(1)], "wrong kind of output"),
        ([None], [[]], "wrong kind of output"),
        ([[f32(1)]], [[f32(1), f32(1)]], "wrong sequence length"),
        ([[f32(1), f32(1)]], [[f32(1), f32(2)]], "wrong values"),
    ],
)
def test_one_small_fault(actual, expected, signature):
    result = compare(actual, expected, None)
    assert (result.ok, result.signature) == (False, signature)


def test_a_mismatch_names_output_count_index_and_values():
    expected = np.arange(6, dtype=np.float32).reshape(2, 3)
    result = compare([expected, changed(changed(expected, 1, 1.5), 5, 9)], [expected, expected], None)
    assert result.message.startswith(
        "output 1: 2 of 6 elements differ; worst at [1, 2]: got 9.0, expected 5.0"
    )
    assert result.max_error == 4


def test_rounding_in_a_long_sum_passes():
    a, b = np.random.default_rng(0).standard_normal((2, 96, 512), np.float32)
    assert compare([a @ b.T], [(a.astype(np.float64) @ b.T).astype(np.float32)], None).ok


def test_an_override_is_taken_as_given():
    assert compare([f32(0)], [f32(1e-9)], Tolerance(0, 1e-8, "noise")).ok
    assert compare([f32(1.05)], [f32(1)], Tolerance(0.1, None, "coarse")).ok
    assert not compare([f32(1.00001)], [f32(1)], Tolerance(0, 0, "exact")).ok


@pytest.mark.parametrize(
    ("outputs", "weak"),
    [
        ([f32(2, 2)], True),
        ([f32(np.nan, np.nan)], True),
        ([f32(2, 3)], False),
        ([f32(2)], False),
        ([f32(0, 0), f32(1, 2)], False),
    ],
)
def test_weak_passes(outputs, weak):
    assert compare(outputs, outputs, None).weak is weak
