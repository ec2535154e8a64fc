"""A listed mismatch holds only while it stays what it was, and a config borrows its parent's list."""

import pytest
from sample_runs import result

from harness.core.errors import UsageError
from harness.xfail import Expectations

OLD_LIST = """
    format = 1
    [[group]]
    outcome = "mismatch"
    stage = "compare"
    signature = "wrong values [in Exp]"
    note = "inexact"
    cases = ["exp"]
"""


def mismatch(error, kind="wrong values", name="exp", **fields):
    return result(name, "mismatch", signature=f"{kind} [in Exp]", max_error=error, **fields)


@pytest.mark.parametrize(
    ("now", "verdict"),
    [
        (mismatch(0.009), "expected-failure"),
        (mismatch(1e-7), "expected-failure"),
        (mismatch(0.01), "changed-failure"),
        (mismatch(4000.0), "changed-failure"),
        (mismatch(0.0, "NaN in other places"), "changed-failure"),
        (mismatch(0.001, "wrong infinity"), "changed-failure"),
        (mismatch(None, "wrong shape"), "changed-failure"),
    ],
)
def test_a_mismatch_that_gets_far_worse_is_a_changed_failure_until_it_is_accepted(lists, now, verdict):
    lists.update([mismatch(0.001)])
    assert lists.judge(now) == verdict
    assert ("max_error 0.001" in now.expected) == (verdict == "changed-failure")
    lists.update([now])
    assert lists.judge(now) == "expected-failure"
    assert lists.update([now], "--check") == 0


def test_an_old_list_opens_and_gains_its_sizes(lists):
    lists.write(OLD_LIST)
    assert lists.judge(mismatch(4000.0)) == "expected-failure"
    assert lists.judge(mismatch(None, "wrong shape")) == "changed-failure"
    lists.update([mismatch(0.0012389)])
    assert 'note = "inexact"\ncases = ["exp"]\nmax_error."exp" = 0.00123\n' in lists.read()
    assert "format = 2" in lists.read()
    lists.update([result("exp"), result("sin", "crash")])
    assert "format = 1" in lists.read()


def test_jitter_leaves_the_list_alone_and_a_tenfold_gain_is_kept(lists):
    lists.update([mismatch(0.5)])
    assert [lists.update([mismatch(error)], "--check") for error in (0.06, 0.51, 4.9)] == [0, 0, 0]
    lists.update([mismatch(0.001)])
    assert lists.judge(mismatch(0.5)) == "changed-failure"


def test_a_size_of_inf_allows_anything_and_stays_with_its_comment(lists):
    lists.write(OLD_LIST + "    max_error.'exp' = inf  # never written\n")
    assert lists.judge(mismatch(1e30)) == "expected-failure"
    assert lists.judge(mismatch(0.0, "NaN in other places")) == "changed-signature"
    lists.update([mismatch(2.0)])
    assert '"exp",  # never written\n]\nmax_error."exp" = inf\n' in lists.read()


@pytest.mark.parametrize("size", ['"0.1"', "-1", "nan"])
def test_a_size_that_is_no_size_is_refused(lists, size):
    lists.write(OLD_LIST + f"    max_error.exp = {size}\n")
    with pytest.raises(UsageError, match="'max_error' must be lines such as"):
        lists.judge(mismatch(1.0))


def test_a_config_starts_from_the_list_of_the_one_that_it_extends(lists):
    lists.update([mismatch(0.001), result("sin", "crash"), result("tan", "crash")])
    parent, ancestors = lists.read(), ["between", "native-cpu"]

    def judge(seen):
        expectations = Expectations(lists.folder)
        expectations.inherit("mine", ancestors)
        return expectations.judge(seen)

    assert judge(mismatch(0.001, config="mine")) == "expected-failure"
    assert judge(result("sin", config="mine")) == "unexpected-pass"
    lists.update([result("sin", config="mine")], ancestors={"mine": ancestors})
    assert lists.read() == parent
    lists.path.unlink()
    assert judge(result("sin", config="mine")) == "ok"
    assert judge(result("tan", "crash", config="mine")) == "expected-failure"
