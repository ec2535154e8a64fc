from sample_runs import result

from harness.backends.config import configs_for
from harness.cases import CaseOptions, discover
from harness.cli.plan import Plan
from harness.core.failure import with_ops
from harness.core.results import Cause, Outcome
from harness.triage import Finding, Status
from harness.triage.causes import Causes
from harness.xfail.known import known_causes


def wrong(name, *ops, dtype="float32"):
    facets = {op: [f"dtype:{dtype}"] for op in ops}
    return result(name, "mismatch", signature=with_ops("wrong values", ops), ops=list(ops), facets=facets)


def sorted_into_causes(tmp_path, failures, culprits, known=()):
    asked = []

    def reduce(failure, folder):
        asked.append(failure.case.removeprefix("ops/"))
        [op] = set(failure.ops) & set(culprits)
        dtype = failure.facets[op][0].removeprefix("dtype:")
        return Finding(failure.case, failure.config, Status.REDUCED, wrong("reduced", op, dtype=dtype))

    causes = Causes(tmp_path, {"native-cpu": dict.fromkeys(map(Cause.of, known), "listed")}, reduce)
    list(causes.sort(failures))
    return [[member.case.removeprefix("ops/") for member in each.members] for each in causes.new], asked


def test_graphs_are_put_down_to_a_reduced_op_without_being_reduced(tmp_path):
    failures = [wrong("big", "Add", "Exp", "Pad"), wrong("one", "Exp"), wrong("other", "Add", "Mod")]
    assert sorted_into_causes(tmp_path, failures, ["Exp", "Mod"]) == (
        [["one", "big"], ["other"]],
        ["one", "other"],
    )


def test_the_same_op_on_another_dtype_is_reduced_as_it_may_hide_another_fault(tmp_path):
    failures = [wrong("one", "Exp"), wrong("half", "Add", "Exp", dtype="float16")]
    assert sorted_into_causes(tmp_path, failures, ["Exp"]) == ([["one", "half"]], ["one", "half"])


def test_a_graph_that_reduces_to_a_listed_cause_is_not_new(tmp_path):
    failures = [wrong("a", "Add", "Exp"), wrong("b", "Exp", "Mul"), wrong("c", "Mod")]
    assert sorted_into_causes(tmp_path, failures, ["Exp", "Mod"], [wrong("x", "Exp")]) == (
        [["c"]],
        ["c", "a"],
    )


def test_a_listed_mismatch_with_no_ops_or_on_a_variant_hides_nothing(tmp_path):
    entries = [
        ("wrong values", "big"),
        ("wrong values [in Pow]", "int8/pow"),
        ("wrong values [in DFT]", "dft"),
    ]
    group = '[[group]]\noutcome = "mismatch"\nstage = "compare"\nsignature = "{}"\ncases = ["{}"]\n'
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/base.toml").write_text("format = 1\n" + "".join(group.format(*each) for each in entries))
    known = known_causes({"ops": tmp_path}, ["mine", "base"])
    assert [cause.signature for cause in known] == ["wrong values [in DFT]"]


def test_a_drawn_case_with_no_sure_reference_is_dropped_and_its_mismatch_is_not():
    [selection] = discover(["fuzz"], CaseOptions(settings={"count": "1"}))
    plan = Plan(*configs_for(["native-cpu"], []))
    plan.add(selection)
    name = selection.cases[0].id.removeprefix("fuzz/")
    doubtful = result(name, "error", "reference", "the references disagree", suite="fuzz")
    assert (plan.judge(doubtful), doubtful.outcome) == ("skipped", Outcome.SKIPPED)
    assert plan.judge(result(name, "mismatch", suite="fuzz")) == "new-failure"
