"""What a mismatch says of its size, and of where the wrong elements lie."""

import numpy as np
import pytest

from harness.core.difference import describe


def described(*places):
    want = np.full((2, 8, 16, 16), 10, np.float32)
    got = want.copy()
    for place in places:
        got[place] += 1
    return describe(0, got, want, got != want)


@pytest.mark.parametrize(
    ("places", "where"),
    [
        ([np.s_[1, 2, 3, 4]], "one element"),
        ([np.s_[:]], "everywhere"),
        ([np.s_[:, 3]], "at index 3 of axis 1"),
        ([np.s_[..., 12:]], "at indices 12 to 15 of axis 3"),
        ([np.s_[..., 1::4]], "at indices 1 to 13 in steps of 4 of axis 3"),
        ([np.s_[..., 0], np.s_[..., -1, :]], "on the border of axes 2 to 3, 1 deep"),
        ([np.random.default_rng(0).random((2, 8, 16, 16)) < 0.02], "scattered"),
    ],
)
def test_where_the_wrong_elements_lie(places, where):
    assert described(*places).where == where


def test_the_sizes_and_the_picture():
    found = described(np.s_[..., 12:])
    assert (found.count, found.max_error, found.rms_error) == (1024, 1, 0.5)
    assert found.snr_db == pytest.approx(26.02, abs=0.01)
    assert found.picture == ["0" * 12 + "9" * 4] * 16
    assert set("".join(described(np.s_[1, 2, 3, 4]).picture)) == {"0", "1"}


def test_nan_and_huge_values_leave_the_sizes_finite():
    got, want = np.array([np.nan, 1e308, 1e300, 1]), np.array([1, -1e308, 0, 1.0])
    found = describe(0, got, want, got != want)
    assert found.count == 3 and np.isfinite([found.max_error, found.rms_error, found.snr_db]).all()
