"""The two searches, on answers that a test makes up."""

import itertools

import pytest

from harness.bisect.search import fewest, first_bad
from harness.bisect.trials import Answer

FLAGS = [f"--flag-{number}" for number in range(12)]


def search(is_bad):
    asked = []
    return fewest(FLAGS, lambda chosen: asked.append(chosen) or is_bad(set(chosen))), asked


@pytest.mark.parametrize("flag", FLAGS)
def test_one_bad_flag_among_twelve_takes_five_checks_beyond_the_two_ends(flag):
    found, asked = search(lambda chosen: flag in chosen)
    assert found == [flag] and len(asked) <= 5


@pytest.mark.parametrize("size", [2, 3])
def test_flags_that_break_only_together_are_all_found(size):
    for together in itertools.combinations(FLAGS, size):
        assert search(set(together).issubset)[0] == list(together)


def test_a_lone_flag_wins_over_a_pair_that_comes_before_it():
    assert search(lambda chosen: {FLAGS[0], FLAGS[1]} <= chosen or FLAGS[9] in chosen)[0] == [FLAGS[9]]


def test_a_flag_that_hides_the_fault_for_a_while_is_not_blamed():
    found, _ = search(lambda chosen: FLAGS[1] in chosen and (FLAGS[2] not in chosen or FLAGS[8] in chosen))
    assert found == [FLAGS[1]]


@pytest.mark.parametrize(
    ("answers", "candidates"),
    [("gggbbb", [3]), ("bbb", [0]), ("b", [0]), ("gssgsbsb", [4, 5]), ("gsgbsb", [3]), ("ssb", [0, 1, 2])],
)
def test_skipped_items_are_passed_over_or_stay_as_candidates(answers, candidates):
    kinds = {answer[0]: answer for answer in Answer}
    assert list(first_bad(len(answers), lambda index: kinds[answers[index]])) == candidates
