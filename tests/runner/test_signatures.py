import pytest

from harness.backends.mlir.diagnostics import compile_failure, without_dump
from harness.core.failure import death, with_ops, without_ops
from harness.core.text import generalise


def log(node, op, size, failing="Tile"):
    return (
        f'<unknown>:0: error: loc("{node}"("{op}")): \'linalg.generic\' op cannot tile tensor<{size}x4xf32> '
        f"of %{size} in @{node}_dispatch_{size}\n"
        f"// -----// IR Dump After {failing} Failed (tile) //----- //\nfunc.func @{node}()"
    )


def test_one_cause_makes_one_signature_and_two_make_two():
    first = compile_failure(log("stem", "Conv", 3))
    assert first.signature == compile_failure(log("head", "Conv", 512)).signature
    assert first.signature != compile_failure(log("stem", "Gemm", 3)).signature
    assert first.signature != compile_failure(log("stem", "Conv", 3, failing="Fuse")).signature
    assert first.message.startswith("pass Tile failed at node stem (Conv)")


@pytest.mark.parametrize(
    ("text", "general"),
    [
        ("cannot open /home/me/a.bin:12:3", "cannot open <path>"),
        ("shape [2, 3] is not (4,) for f32", "shape [] is not [] for f32"),
        ('uses "dispatch"(%1, %2#0, %4, %4, %5) <{size = 3}>', 'uses "dispatch"(...)'),
        ("operand/result types of i64 differ at 0x7f00", "operand/result types of i64 differ at N"),
    ],
)
def test_particulars_go_and_types_stay(text, general):
    assert generalise(text) == general


def test_a_failed_allocation_is_no_crash():
    assert death(-6, "terminate called after throwing 'std::bad_alloc'").outcome == "out-of-memory"
    assert death(-6, "LLVM ERROR: Cannot select: 0x55d0").signature == "SIGABRT: LLVM ERROR: Cannot select: N"


def test_ops_are_named_only_for_a_small_model_and_can_be_taken_off():
    assert with_ops("wrong values", ["Pad", "Constant"]) == "wrong values [in Pad]"
    assert with_ops("wrong values", list("ABCD")) == "wrong values"
    assert without_ops("wrong values [in Pad]") == "wrong values"


@pytest.mark.parametrize("place", ['""', '"my node"', "unknown", 'callsite("/a/b.py":5:0 at "/a/c.py":6:0)'])
def test_a_location_as_python_prints_it_is_no_part_of_the_signature(place):
    error = f"""error: {place}: failed to legalize operation 'torch.operator': <{{name = "onnx.Cast"}}>"""
    assert compile_failure(error).signature == "failed to legalize onnx.Cast"


def test_the_op_that_is_left_is_named_and_not_its_operand():
    error = "a.mlir:3:1: error: failed to legalize operation 'torch.constant.int'"
    left = "%0 = torch.constant.int 1\n%1 = torch.aten.view_copy %arg0, %0\n%2 = torch.aten.other %1"
    printed = f"{error}\n// -----// IR Dump After Finalize Failed (finalize) //----- //\n{left}"
    for text in (printed, without_dump(printed)):
        assert compile_failure(text).signature == "Finalize: failed to legalize torch.aten.view_copy"
    assert compile_failure(error, left).signature == "failed to legalize torch.aten.view_copy"
    assert compile_failure(error).signature == "failed to legalize torch.constant.int"
