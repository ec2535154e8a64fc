import pytest

from harness.backends.signatures import compile_failure, death, generalise, with_ops, without_ops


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
