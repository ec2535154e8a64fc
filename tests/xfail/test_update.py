import os
import tomllib

import pytest
from sample_runs import result

from harness.core.errors import UsageError

ANNOTATED = '''# Ours. Ask before editing.
format = 1

[toolchain]  # as in CI
onnx = "1.24.0"  # pinned

# Reported upstream.
[[group]]
outcome = "error"  # always
stage = "compile"
signature = "no tiling # at all"
note = """
Two
lines"""
link = ["https://example.org/1", "https://example.org/2"]
cases = [
    # the smallest
    "a",
    "b",  # slow too
]
# End of the tiling ones.

# The end.
'''


def tiling(name):
    return result(name, "error", "compile", "no tiling # at all")


def groups(lists):
    return tomllib.loads(lists.read()).get("group", [])


def test_a_new_list_is_sorted_and_grouped_by_cause(lists):
    lists.update([result("z", "mismatch", signature="values"), tiling("b"), result("fine"), tiling("a")])
    assert lists.read().split("\n", 2)[2] == (
        'format = 1\n\n[toolchain]\nonnx = "1.24.0"\n\n'
        '[[group]]\noutcome = "error"\nstage = "compile"\nsignature = "no tiling # at all"\n'
        'cases = [\n    "a",\n    "b",\n]\n\n'
        '[[group]]\noutcome = "mismatch"\nstage = "compare"\nsignature = "values"\ncases = ["z"]\n'
    )


@pytest.mark.parametrize("content", [ANNOTATED, "\ufeff" + ANNOTATED.replace("\n", "\r\n")])
def test_a_list_that_is_right_is_not_touched(lists, content):
    lists.write("")
    lists.path.write_bytes(content.encode())
    lists.update([tiling("a"), tiling("b")])
    assert lists.path.read_bytes() == content.encode()


def test_cases_that_did_not_run_or_were_skipped_stay(lists):
    lists.write(ANNOTATED)
    lists.update([result("a", "skipped"), tiling("c")])
    assert lists.read() == ANNOTATED.replace("too\n]", 'too\n    "c",\n]')


def test_only_skipped_results_leave_the_toolchain_alone(lists):
    lists.write(ANNOTATED)
    lists.update([result("a", "skipped")], toolchain={"onnx": "2"})
    assert lists.read() == ANNOTATED


def test_notes_follow_a_reworded_failure(lists):
    lists.write(ANNOTATED)
    lists.update([result(name, "error", "compile", "reworded") for name in "ab"])
    assert lists.read() == ANNOTATED.replace("no tiling # at all", "reworded")


def test_a_case_with_another_cause_takes_its_comment_but_not_the_groups_note(lists):
    lists.write(ANNOTATED)
    lists.update([result("b", "mismatch")])
    assert [(group["cases"], "note" in group) for group in groups(lists)] == [(["a"], True), (["b"], False)]
    assert '"b",  # slow too' in lists.read()


def test_notes_are_kept_when_the_whole_group_fails_otherwise(lists):
    lists.write(ANNOTATED)
    lists.update([result("a"), result("b", "crash")])
    assert [(group["outcome"], group["note"]) for group in groups(lists)] == [("crash", "Two\nlines")]


def test_the_notes_of_a_fixed_group_are_printed(lists, capsys):
    lists.write(ANNOTATED)
    lists.update([result("a"), result("b")])
    assert groups(lists) == []
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("2 removed", "example.org/2", "Reported upstream", "slow too"))


def test_a_flaky_entry_stays_whichever_way_it_goes(lists):
    lists.write('[[group]]\noutcome = ["pass", "timeout"]\nstage = "run"\ncases = ["a", "b", "c"]')
    lists.update([result("a"), result("b", "timeout", "run", "too slow"), result("c", "crash", "run")])
    assert {tuple(group["cases"]): group["outcome"] for group in groups(lists)} == {
        ("a",): ["pass", "timeout"],
        ("b",): ["pass", "timeout"],
        ("c",): "crash",
    }


def test_one_architecture_does_not_change_what_holds_on_another(lists):
    on_x86, on_arm = [tiling("a"), result("b")], [result("a"), result("b", "crash")]
    lists.update(on_x86)
    lists.update(on_arm, "--architecture-only", architecture="aarch64")
    lists.update(on_x86)
    assert not any(lists.judge(got, "x86_64").unexpected for got in on_x86)
    assert not any(lists.judge(got, "aarch64").unexpected for got in on_arm)
    lists.update(on_x86, architecture="aarch64")
    assert [group.get("architecture") for group in groups(lists)] == [None]


def test_a_partial_run_on_a_new_toolchain_says_what_was_not_checked(lists, capsys):
    lists.write(ANNOTATED)
    lists.update([tiling("a")], toolchain={"onnx": "1.25.0", "python": "3.13.1"})
    assert tomllib.loads(lists.read())["toolchain"] == {"onnx": "1.25.0"}
    assert "did not run" in capsys.readouterr().out


def test_prune_removes_only_cases_that_are_gone(lists):
    lists.write(ANNOTATED)
    with pytest.raises(UsageError, match="stopped early"):
        lists.update([result("c")], "--prune", finished=False)
    lists.update([result("a", "skipped"), result("c")], "--prune")
    assert groups(lists)[0]["cases"] == ["a"]


def test_check_writes_nothing(lists):
    lists.write(ANNOTATED)
    assert lists.update([tiling("a")], "--check") == 0
    assert lists.update([result("a")], "--check") == 1
    assert lists.read() == ANNOTATED


def test_paths_need_a_folder_and_get_a_list_of_their_own(lists):
    failure = result("zoo/my model", "error", suite="")
    with pytest.raises(UsageError, match="--xfail-dir"):
        lists.update([failure])
    lists.update([failure], "--xfail-dir", str(lists.folder))
    assert (lists.folder / "_paths" / "native-cpu.toml").is_file()
    assert lists.judge(failure) == "expected-failure"


def test_names_cannot_lead_out_of_the_folder(lists):
    failure = result("a", "error", suite="..", config="../up")
    lists.update([failure], "--xfail-dir", str(lists.folder))
    assert list(lists.folder.parent.rglob("*.toml")) == [lists.folder / "%2E%2E" / "..%2Fup.toml"]
    assert lists.judge(failure) == "expected-failure"


def test_one_bad_list_leaves_all_as_they_were(lists):
    lists.write(ANNOTATED)
    lists.path.with_name("native-vmvx.toml").write_text("[[group")
    with pytest.raises(UsageError, match="native-vmvx"):
        lists.update([result("a"), result("a", config="native-vmvx")])
    assert lists.read() == ANNOTATED


def test_a_failed_write_leaves_the_old_list(lists, monkeypatch):
    def full_disk(descriptor):
        if list(lists.path.parent.glob(".*")):
            raise OSError(28, "No space left on device")

    lists.write(ANNOTATED)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(UsageError, match="No space left"):
        lists.update([result("a")])
    assert lists.read() == ANNOTATED
    assert list(lists.path.parent.iterdir()) == [lists.path]
