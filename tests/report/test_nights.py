"""Which folders are nights, and what their results' changes are called."""

import shutil
from pathlib import Path

import pytest
from sample_runs import info, result, write_run

from harness import cli
from harness.core.errors import UsageError
from harness.core.night import Night
from harness.core.nights import read_last_night, read_nights, read_runs
from harness.core.results import Run
from harness.report.change_groups import group_changes
from harness.report.changes import find_changes
from harness.report.history import History
from harness.report.trends import RECENT, Trends

RELEASED_RUN = Path(__file__).with_name("released_run")


def lay_out(root, layout):
    """Each line is a folder, the day on which it ran, its shard, and its cases as suite/name."""
    for line in layout:
        folder, day, shard, *cases = line.split()
        results = [result(case[-1], suite=case[:-2] or "ops") for case in cases]
        suites = {each.suite: "xfail" for each in results}
        write_run(root / folder, results, int(day), shard=shard.strip("-"), xfail_dirs=suites)


def found(*folders):
    return [
        (n.name, "".join(sorted(case[-1] for case, _ in n.results)), len(list(n.gaps())))
        for n in read_nights(folders)
    ]


@pytest.mark.parametrize(
    ("layout", "nights"),
    [
        (["s1 1 1/2 a", "s2 2 2/2 b"], [("all", "ab", 0)]),
        (["ops 1 - a", "zoo 2 - models/b"], [("all", "ab", 0)]),
        (["new 2 - a", "old 1 - a b"], [("old", "ab", 0), ("new", "a", 0)]),
        (["n10 1 - a", "n9 1 - a"], [("n9", "a", 0), ("n10", "a", 0)]),
        (["x/s1 1 1/2 a", "y/s2 2 2/2 b"], [("x", "a", 1), ("y", "b", 1)]),
        (["x 1 - a b", "y/s1 2 1/2 a", "y/s2 2 2/2 b"], [("x", "ab", 0), ("y", "ab", 0)]),
        (["2026-03-01 1 - a", "2026-03-02 2 - b"], [("2026-03-01", "a", 0), ("2026-03-02", "b", 0)]),
        (["2026-03-01 9 - a", "2026-03-02 2 - a"], [("2026-03-01", "a", 0), ("2026-03-02", "a", 0)]),
        (["x/s1 1 1/2 a", "x/s2 1 2/2 b", "x/s2-again 2 2/2 b"], [("x", "ab", 0)]),
        (
            ["nightly/2026-03-01 1 - a", "nightly/2026-03-02 2 - a"],
            [("2026-03-01", "a", 0), ("2026-03-02", "a", 0)],
        ),
        (["ops/s1 1 1/1 a", "zoo/s1 1 1/1 models/b"], [("all", "ab", 0)]),
        (
            ["2026-03-01/ops/s1 1 1/2 a", "2026-03-01/ops/s2 1 2/2 b", "2026-03-01/zoo/s1 1 1/2 models/c"],
            [("2026-03-01", "abc", 1)],
        ),
        (["x/ops 1 - a", "x/zoo 1 - models/b", "y/ops 2 - a"], [("x", "ab", 0), ("y", "a", 1)]),
        (["x/s1 1 1/2 a", "x/s2 1 2/2 b", "y/s1 2 1/1 a b"], [("x", "ab", 0), ("y", "ab", 0)]),
    ],
)
def test_layouts(tmp_path, layout, nights):
    lay_out(tmp_path / "all", layout)
    assert found(tmp_path / "all") == nights
    assert read_last_night(tmp_path / "all").name == nights[-1][0]


@pytest.mark.parametrize("pattern", ["*", "*/*"])
def test_nights_or_shards_named_one_by_one(tmp_path, pattern):
    lay_out(tmp_path, ["2026-03-01/s1 1 1/2 a", "2026-03-02/s2 2 2/2 b", "2026-03-02/s1 3 1/2 a"])
    assert found(*tmp_path.glob(pattern)) == [("2026-03-01", "a", 1), ("2026-03-02", "ab", 0)]


def test_a_run_counts_once_and_a_night_with_no_run_is_a_gap(tmp_path):
    lay_out(tmp_path, ["2026-03-01/s1 1 1/1 a"])
    (tmp_path / "2026-03-02").mkdir()
    (tmp_path / "latest").symlink_to("2026-03-01")
    assert found(tmp_path, tmp_path / "2026-03-01") == [("2026-03-01", "a", 0), ("2026-03-02", "", 1)]


def test_a_folder_that_holds_no_run(tmp_path):
    with pytest.raises(UsageError, match=r"has no results\.jsonl"):
        read_runs([tmp_path])
    with pytest.raises(UsageError, match="does not exist"):
        read_runs([tmp_path / "missing"])


def test_a_run_of_the_first_release_is_a_night_like_any_other(tmp_path):
    shutil.copytree(RELEASED_RUN, tmp_path / "2026-03-01")
    (old,) = read_runs([RELEASED_RUN])
    passed = next(each for each in old.results if each.outcome == "pass")
    broken = result(passed.case.partition("/")[2], "crash", suite=passed.suite, config=passed.config)
    write_run(tmp_path / "2026-03-02" / "shard-1", [*old.results, broken], shard="1/1")
    changes = find_changes(History(read_nights([tmp_path])))
    assert {key: (change.kind, change.since) for key, change in changes.items()} == {
        (passed.case, passed.config): ("broke", 1)
    }


OUTCOMES = {
    "p": "pass",
    "e": "error",
    "c": "crash",
    "t": "timeout",
    "m": "mismatch",
    "o": "compiled",
    "s": "skipped",
}


def night(number, results, **fields):
    return Night.of(Run(Path(f"n{number}"), info(**fields), results))


def history(story):
    """A letter of OUTCOMES a night; "-" if the case is not there, "?" if the run stopped before it."""
    return History(
        night(
            number,
            [result("z")] + ([result("a", OUTCOMES[letter])] if letter in OUTCOMES else []),
            finished=letter != "?",
        )
        for number, letter in enumerate(story)
    )


@pytest.mark.parametrize(
    ("story", "change"),
    [
        ("ppp", None),
        ("--e", None),
        ("psp", None),
        ("pp?", None),
        ("mom", None),
        ("oom", None),
        ("eom", None),
        ("pee", ("broke", 1)),
        ("pe?", ("broke", 1)),
        ("pse", ("broke", 2)),
        ("pom", ("broke", 2)),
        ("p-e", ("broke", 2)),
        ("ooe", ("broke", 2)),
        ("eop", ("fixed", 1)),
        ("cep", ("fixed", 2)),
        ("peep", ("fixed", 3)),
        ("pec", ("changed", 2)),
        ("e--", ("removed", 1)),
        ("e?-", ("removed", 2)),
        ("e-?", ("removed", 1)),
        ("ptp", ("flaky", 1)),
        ("ptppt", ("flaky", 1)),
        ("pttppt", ("flaky", 1)),
        ("ptpttt", ("broke", 3)),
        ("ptpc", ("broke", 3)),
        ("ptp" + "p" * 14, ("fixed", 2)),
        ("ptp" + "p" * 14 + "t", ("broke", 17)),
        ("ptp" + "p" * 14 + "tp", ("flaky", 17)),
    ],
)
def test_what_a_story_is_called(story, change):
    changes = [(each.kind, each.since) for each in find_changes(history(story)).values()]
    assert changes == ([change] if change else [])


def test_shards_that_were_dealt_anew_prove_no_removal(tmp_path):
    lay_out(tmp_path, ["x/s1 1 1/2 a c e", "x/s2 1 2/2 b d", "y/s1 2 1/2 a d"])
    assert find_changes(History(read_nights([tmp_path]))) == {}


def test_a_result_that_fills_a_gap_is_read_in_full(tmp_path):
    old = result("b", "error", message="why", ops=["Add"])
    write_run(tmp_path / "x", [result("a"), old])
    write_run(tmp_path / "y", [result("a")], 2, finished=False)
    assert list(History(read_nights([tmp_path], brief=True)).results.values()) == [result("a"), old]


@pytest.mark.parametrize(("pause", "kept"), [(7, True), (8, False)])
def test_a_weekly_suite_is_not_removed_in_between(pause, kept):
    nights = [
        night(0, [result("a"), result("b", suite="weekly")]),
        *(night(n + 1, [result("a")]) for n in range(pause)),
    ]
    assert (("weekly/b", "native-cpu") in History(nights).results) == kept


def test_a_rerun_of_the_failures_removes_nothing():
    rerun = night(2, [result("b")], command=["harness", "run", "--failed-in", "n1"])
    changes = find_changes(History([night(1, [result("a"), result("b", "error")]), rerun]))
    assert [(case, change.kind) for (case, _), change in changes.items()] == [("ops/b", "fixed")]


@pytest.mark.parametrize(
    ("story", "releases", "target", "command"),
    [
        ("pe", "12", "cpu-o3", "bisect 'ops/a b' --good 3.1 --bad 3.2 -c fast --out reports/bisect-"),
        ("pec", "123", "cpu-o3", "bisect 'ops/a b' --good 3.1 --bad 3.3 -c fast --out"),
        ("pe", "11", "cpu-o3", "bisect 'ops/a b' --good plain --bad fast --out"),
        ("ec", "12", "vmvx", "bisect 'ops/a b' -c fast --out"),
        ("pt", "11", "vmvx", "triage 'ops/a b' -c fast"),
        ("pe", "12", "f", "triage 'ops/a b' -c fast"),
    ],
)
def test_the_command_searches_the_releases_the_flags_the_passes_or_the_ops(story, releases, target, command):
    configs = {"fast": {"frontend": "f", "target": target}, "plain": {"frontend": "f", "target": "cpu"}}
    nights = History(
        night(
            number,
            [result("a b", OUTCOMES[letter], config="fast"), result("a b", config="plain")],
            configs=configs,
            toolchain={"iree-base-compiler": f"3.{releases[number]}"},
        )
        for number, letter in enumerate(story)
    )
    (group,) = group_changes(find_changes(nights), nights)
    assert group.command.startswith(f"harness {command}")


def test_xfail_update_reads_nights_and_prunes_only_by_a_whole_one(tmp_path, capsys):
    write_run(tmp_path / "runs" / "x" / "s1", [result("a", "error")], shard="1/2")
    update = ["xfail", "update", str(tmp_path / "runs"), "--xfail-dir", str(tmp_path)]
    assert cli.main([*update, "--prune"]) == 2
    assert "Only 1 of 2 shards" in capsys.readouterr().err
    assert cli.main(update) == 0
    assert '"a"' in (tmp_path / "ops" / "native-cpu.toml").read_text()


def test_more_nights_add_neither_spans_nor_points():
    trends, nights = Trends(), [night(n, [result("a", dispatches=n)]) for n in range(200)]
    for each in nights:
        trends.add(each)
    points = trends.for_page([("ops/a", "native-cpu")])["points"]
    assert len(points) == 2 * RECENT
    assert [number for first, last in points for number in range(first, last + 1)] == list(range(200))
    assert [len(spans) for spans in History(nights).spans.values()] == [1]
