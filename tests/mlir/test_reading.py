"""From files to a subject. Nothing is compiled here, but for the references."""

import io
import json

import iree.runtime
import numpy as np
import pytest
from mlir_samples import F4, LOOKUP, PARAMETER, SCALARS, WRAPPED, function, matmul, unary, with_constant

from harness.core.errors import LoadError
from harness.core.options import recording_use
from harness.formats.mlir.editing import parse_text, printed
from harness.formats.mlir.reading import checked_module

NEGATE = unary("arith.negf")


def outputs(subject, number=0):
    return subject.references[0].run(subject.data_sets[number].inputs)


def bytecode(text):
    parse_text(text).write_bytecode(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        bytecode(NEGATE),
        f"It fails on:\n```mlir\n{NEGATE}```\nwith\n```sh\niree-compile x.mlir\n```\n".encode("utf-16"),
        f"{NEGATE}```",
    ],
    ids=["bytecode", "paste", "half a fence"],
)
def test_forms_of_a_file(case_of, content):
    subject = case_of(content).load()
    assert subject.ops == ["arith.negf"]
    assert subject.data_sets[0].inputs[0].shape == (4,)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("Dear maintainers,", {}, "not valid MLIR: line 1"),
        (b"\x89PNG\r\n\x1a\n\xff", {}, "is not MLIR text"),
        pytest.param("module attributes {a.b = " + "[" * 100_000, {}, "nested over 500 deep", id="deep"),
        (bytecode(NEGATE)[:60], {}, "bytecode cannot be read"),
        (NEGATE.replace("func @", "func private @"), {}, "has no entry function"),
        ("acme.thing 1", {}, "has no entry function"),
        (unary("math.exp", "a") + unary("math.sin", "b"), {}, r"several entry functions \(a, b\).*--entry"),
        (NEGATE, {"entry": "mian"}, "no public function 'mian'.*main"),
        ("func.func @f(%x: memref<4xf32>) { return }", {}, "no value can be made for the argument x: memref"),
        ("func.func @f(%x: tensor<*xf32>) { return }", {}, "give it with --input x=FILE.npy"),
        ("func.func @f(%x: tensor<99999x99999xf32>) { return }", {}, "too large"),
        (matmul("%zeros"), {"dims": {"batch": 2}}, "dynamic dimensions are a:0, a:1"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_input_names_the_file_and_the_cause(case_of, content, options, cause):
    with pytest.raises(LoadError, match=rf"modèle 1\.mlir: .*{cause}"):
        case_of(content, **options).load()


def test_entry_and_input_choose_what_runs(case_of, tmp_path):
    np.save(file := tmp_path / "x.npy", np.float32([1, 2, 3, 4]))
    text = unary("math.exp") + unary("arith.negf", "other")
    assert outputs(case_of(text, entry="other", inputs={"x": file}).load())[0].tolist() == [-1, -2, -3, -4]
    np.save(file, np.zeros(4))
    with pytest.raises(LoadError, match=r"is float64\[4\], which does not fit tensor<4xf32>"):
        case_of(text, inputs={"arg0": file}).load()


def test_indices_stay_in_range_and_use_it(case_of):
    assert set(case_of(LOOKUP).load().data_sets[0].inputs[1]) == set(range(7))


def test_dynamic_sizes_fit_the_ops(case_of):
    assert case_of(matmul("%zeros"), dims={"a:0": 2}).load().data_sets[0].inputs[0].shape == (2, 6)
    wrapped = case_of(WRAPPED).load()
    [x] = wrapped.data_sets[0].inputs
    assert x.shape == (8, 2)
    np.testing.assert_array_equal(outputs(wrapped)[0], 2 * x.ravel())


def test_inputs_reach_both_sides_of_a_domain(case_of):
    text = function(f"%x: {F4}, %e: {F4}", F4, f"%y = math.powf %x, %e : {F4}")
    signed, positive, whole = (data.inputs for data in case_of(text).load().data_sets)
    assert (signed[0] < 0).any() and (positive[0] > 0).all()
    assert (whole[0] < 0).any() and np.isfinite(whole[0] ** whole[1]).all()


def test_elided_constants_follow_the_seed(case_of):
    text = with_constant("dense_resource<__elided__>")
    first, again, other = (case_of(text, seed=seed).load() for seed in (0, 0, 1))
    assert first.model == again.model != other.model
    assert first.remarks == ["seeded values stand in for 1 elided constant"]


def test_parameters_come_from_an_archive(case_of, tmp_path):
    assert "no archive (--parameters)" in case_of(PARAMETER).load().remarks[0]
    header = json.dumps({"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}}).encode()
    weights = np.float32([1, 2, 3, 4])
    (tmp_path / "modèle 1.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + weights.tobytes()
    )
    subject = case_of(PARAMETER).load()
    np.testing.assert_array_equal(outputs(subject)[0], subject.data_sets[0].inputs[0] * weights)
    for content, cause in (({"v": weights}, "has no parameter 'w'"), ({"w": weights[:2]}, "has 8 bytes")):
        iree.runtime.save_archive_file(content, archive := tmp_path / f"{len(cause)}.irpa")
        with pytest.raises(LoadError, match=cause):
            case_of(PARAMETER, parameters=(("model", archive),)).load()


def test_a_flags_file_in_the_forms_of_iree_run_module(case_of, tmp_path):
    (tmp_path / "model.mlir").write_text(SCALARS)
    flags = tmp_path / "run_module_io_flags.txt"
    flags.write_text('--device=hip\n--input="4xf32=[1 2, 3 4]"\n--input=0.5\n--input=2\n--input=1\n')
    subject = case_of(tmp_path).load()
    assert [value.tolist() for value in outputs(subject)] == [[0.5, 1, 1.5, 2], 3, 2, True]

    subject.model.save(copy := tmp_path / "copy", subject.data_sets)
    np.testing.assert_equal(case_of(copy).load().data_sets[0].inputs, subject.data_sets[0].inputs)

    for line, cause in (
        ("--input=4xf32=1 2", "2 numbers for 4 elements"),
        ("touch x", "line 1 is not --input"),
    ):
        flags.write_text(line)
        with pytest.raises(LoadError, match=cause):
            case_of(tmp_path).load()


def test_a_dialect_that_only_another_compiler_has(case_of):
    subject = case_of(unary("acme.gate")).load()
    assert (subject.model.entry, subject.data_sets[0].inputs[0].shape) == ("main", (4,))


def test_stored_outputs_are_never_passed_over(case_of, tmp_path):
    (tmp_path / "negate.mlir").write_text(NEGATE)
    for name in ("input.npy", "expected_output_0.npy"):
        np.save(tmp_path / name, np.float32([1, 2, 3, 4]))
    assert case_of(tmp_path).load().data_sets[0].expected[0].tolist() == [1, 2, 3, 4]
    (tmp_path / "expected_output_0.npy").rename(tmp_path / "golden.npy")
    with pytest.raises(LoadError, match=r"golden\.npy: is not read"):
        case_of(tmp_path).load()


def test_options_count_as_used(case_of, tmp_path):
    np.save(file := tmp_path / "b.npy", np.ones((6, 3), np.float32))
    with recording_use(used := []):
        case_of(matmul("%zeros"), dims={"a:0": 2, "a:1": 6}, inputs={"b": file}).load()
    assert sorted(used) == ["--dim a:0", "--dim a:1", "--input b"]


def test_modules_that_are_read_in_turn_keep_their_own_resources():
    def module(hex_value):
        return f"""func.func @main() -> tensor<1xi32> {{
          %w = arith.constant dense_resource<w> : tensor<1xi32>
          return %w : tensor<1xi32>
        }}
        {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{hex_value}" }} }} #-}}"""

    values = ["01000000", "02000000", "03000000"]
    modules = [checked_module(module(value), "a file") for value in values]
    for value, parsed in zip(values, modules, strict=True):
        assert f'w: "0x04000000{value}"' in printed(parsed)
