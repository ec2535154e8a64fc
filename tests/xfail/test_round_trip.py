"""Seeded properties of writing, reading and updating lists, with any text in names, signatures and notes."""

import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sample_runs import info, result

from harness.core.files import write_atomically
from harness.core.results import Outcome, Run, Stage
from harness.xfail import Expectations
from harness.xfail.comments import HEADER, Comment
from harness.xfail.entries import Group, XfailList, list_path
from harness.xfail.listfile import format_list, read_list
from harness.xfail.update import plan_updates

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck)
)
texts = st.text("ab #\"'\\[]=,\n\r\t\x00\x7f\x85é\u2028😀", max_size=6)
names = st.sampled_from(["a", "b", "c", "dynamic/a"]) | texts
signatures = st.sampled_from(["", "one", "two"]) | texts
comment_lines = st.text("ab \"'[]é", max_size=4).map(lambda text: f"#{text}.")
comments = st.builds(Comment, st.lists(comment_lines, max_size=2).map(tuple), st.just("") | comment_lines)
outcomes = st.sampled_from([Outcome.PASS, Outcome.COMPILED, Outcome.ERROR, Outcome.CRASH, Outcome.SKIPPED])
stages = st.sampled_from([Stage.COMPILE, Stage.RUN])
results = st.lists(
    st.builds(result, names, outcomes, stages, signatures), max_size=8, unique_by=lambda r: r.case
)
groups = st.builds(
    Group,
    outcomes=st.lists(outcomes, min_size=1, max_size=2, unique=True).map(tuple),
    stages=st.lists(stages, max_size=2, unique=True).map(tuple),
    signature=signatures,
    architecture=st.sampled_from(["", "x86_64", "aarch64"]),
    remarks=st.dictionaries(st.just("note"), texts | st.lists(texts, max_size=2)),
    comments=st.dictionaries(
        st.sampled_from([HEADER, "outcome", "cases"]), comments.filter(bool), max_size=2
    ),
    cases=st.dictionaries(names, comments, min_size=1, max_size=3),
)


@st.composite
def xfail_lists(draw):
    drawn, taken = draw(st.lists(groups, max_size=4)), set()
    for group in drawn:
        group.cases = {name: c for name, c in group.cases.items() if (name, group.architecture) not in taken}
        taken |= {(name, group.architecture) for name in group.cases}
    return XfailList({"onnx": "1.24.0"}, [group for group in drawn if group.cases])


def entries(xfails):
    """All that the list says about each case."""
    return {
        (name, group.architecture): (vars(group) | {"cases": None}, comment)
        for group in xfails.groups
        for name, comment in group.cases.items()
    }


@seeded
@given(xfail_lists())
def test_a_list_reads_back_as_it_was_written(xfails):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "list.toml"
        write_atomically(path, format_list(xfails))
        read = read_list(path, comments=True)
    assert entries(read) == entries(xfails)
    assert format_list(read) == format_list(xfails)


@seeded
@given(xfail_lists(), results, st.booleans())
def test_an_update_makes_the_run_expected_touches_no_other_case_and_settles(xfails, ran, architecture_only):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = list_path(folder, "ops", "native-cpu")
        write_atomically(path, format_list(xfails))

        def plan():
            return plan_updates(
                [Run(folder, info(), ran)], lambda *_: folder, architecture_only=architecture_only
            )

        for update in plan():
            write_atomically(path, update.new_text() or update.old_text)
        expectations = Expectations(folder, architecture="x86_64")
        assert {expectations.judge(got) for got in ran} <= {"ok", "expected-failure", "skipped"}
        assert all(update.new_text() is None for update in plan())
        after = entries(read_list(path, comments=True))

    touched = {got.case.removeprefix("ops/") for got in ran if got.outcome != Outcome.SKIPPED}

    def others(listed):
        return {key: entry for key, entry in listed.items() if key[0] not in touched or key[1] == "aarch64"}

    assert others(after) == others(entries(xfails))
