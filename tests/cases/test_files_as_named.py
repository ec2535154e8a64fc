"""Whatever a user has stored or typed is either used, or named as not used."""

import io
import sys
from argparse import Namespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_samples import NEG, load, load_path, model

from harness.cases import CaseOptions, discover, discovery
from harness.cli import main, options, rerun
from harness.core.errors import LoadError, UsageError
from harness.core.results import Outcome, Result, RunInfo, Stage

X = np.arange(6, dtype=np.float32).reshape(2, 3)
WRONG = X + 100


def store(folder, *names, model_name="model.onnx"):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model(NEG), folder / model_name)
    for name in names:
        (file := folder / name).parent.mkdir(exist_ok=True)
        array = X if "input" in name.lower() else WRONG
        if file.suffix == ".npy":
            np.save(file, array)
        else:
            file.write_bytes(numpy_helper.from_array(array).SerializeToString())
    return folder


def notes(*targets, xfail_dir=None, **chosen):
    plan = options.empty_plan(Namespace(configs=None, rules=None, reference=None, xfail_dir=xfail_dir))
    for selection in discover([str(target) for target in targets], CaseOptions(**chosen)):
        plan.add(selection)
    return "\n".join(plan.notes(RunInfo()))


@pytest.mark.parametrize("model_name", ["model.onnx", "net.onnx"])
@pytest.mark.parametrize(
    "names",
    [
        ("test_data_set_0/input_0.pb", "test_data_set_0/Output_0.pb"),
        ("test_data_set_0/Input_0.PB", "test_data_set_0/expected_output_0.pb"),
        ("test_data_set_0/input_0.npy", "test_data_set_0/output0.npy"),
        ("test_data_set0/input_0.pb", "test_data_set0/output_0.pb"),
        ("Test_DataSet_1/input_0.pb", "Test_DataSet_1/output_0.pb"),
        ("input_0.pb", "output_0.pb"),
    ],
)
def test_stored_outputs_are_read_under_the_names_that_people_give_them(tmp_path, names, model_name):
    [data] = load_path(store(tmp_path / "case", *names, model_name=model_name)).data_sets
    np.testing.assert_array_equal(data.inputs, [X])
    np.testing.assert_array_equal(data.expected, [WRONG])


@pytest.mark.parametrize(
    "names",
    [
        ("test_data_set_0/input_0.pb", "test_data_set_0/golden.pb"),
        ("test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb.bak"),
        ("test_data_set_0/input_0.pb", "test_data_set_0/expected_output_0.pb", "test_data_set_0/output_0.pb"),
        ("test_data_set_0/input_0.pb", "output_0.pb"),
        ("test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb", "second/output_0.pb"),
        ("model_output_0.pb",),
        ("output_0.pb",),
    ],
)
def test_stored_outputs_that_are_not_read_are_named(tmp_path, names):
    with pytest.raises(LoadError, match=f"case/{names[-1]}: is not read"):
        load_path(store(tmp_path / "case", *names))


def test_a_model_run_as_a_file_says_that_the_outputs_beside_it_are_not_read(tmp_path):
    folder = store(tmp_path / "case", "test_data_set_0/input_0.pb", "output_0.pb")
    assert f"Not read in {folder}: output_0.pb, test_data_set_0" in notes(folder / "model.onnx")
    assert notes(folder) == ""


def test_an_array_beside_a_model_may_be_meant_for_the_input_option(tmp_path):
    [data] = load_path(store(tmp_path / "case", "input.npy")).data_sets
    assert data.expected is None


def test_an_input_comes_from_a_pb_or_an_npz_file(tmp_path):
    np.savez(tmp_path / "only.npz", X)
    np.savez(tmp_path / "named.npz", other=WRONG, x=X)
    np.savez(tmp_path / "others.npz", a=X, b=X)
    for name in ("input_0.pb", "only.npz", "named.npz"):
        subject = load(NEG, inputs={"x": store(tmp_path, "input_0.pb") / name})
        np.testing.assert_array_equal(subject.data_sets[0].inputs, [X])
    with pytest.raises(LoadError, match=r"others\.npz: has no array 'x'; it has a, b"):
        load(NEG, inputs={"x": tmp_path / "others.npz"})


def test_a_refusal_states_the_limit():
    def nested(depth):
        proto = model("(bool c) => (bool[1] y) { }")
        graph = proto.graph
        for level in range(depth):
            node = graph.node.add(op_type="If", input=["c"], output=[graph.output[0].name])
            graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
            graph.output.append(helper.make_tensor_value_info(f"y{level}", onnx.TensorProto.BOOL, [1]))
        graph.node.add(op_type="Not", input=["c"], output=[graph.output[0].name])
        return proto

    assert load(nested(31)).ops == ["If", "Not"]
    with pytest.raises(LoadError, match="nested too deeply; the limit is 31 levels"):
        load(nested(32))
    with pytest.raises(LoadError, match="the limit is 2,147,483,648 elements"):
        load("(float[N,N] x) => (float[N,N] y) { y = Neg(x) }", dims={"N": 100_000})


def test_a_suite_file_under_another_name_is_refused(tmp_path):
    (store(tmp_path / "mine") / "Suite.toml").write_text('default_configs = ["native-vmvx"]')
    with pytest.raises(UsageError, match=r"Suite\.toml would not be read; rename it to suite\.toml"):
        discover([str(tmp_path / "mine")])


def test_settings_and_entries_that_have_no_effect_are_named(tmp_path):
    suite = store(tmp_path / "mine", model_name="neg.onnx")
    (suite / "suite.toml").write_text(
        '[[tolerance]]\ncases = ["ne?", "float16/neg", "ngeate*"]\natol = 1\nreason = "noise"'
    )
    (suite / "xfail/mine").mkdir(parents=True)
    (suite / "xfail/mine/native-cpu.toml").write_text(
        '[[group]]\noutcome = "crash"\ncases = ["neg", "dynamic/neg", "gone"]'
    )
    patterns, entries = notes(suite).splitlines()
    assert "the tolerance pattern 'ngeate*' matches no case" in patterns
    assert "native-cpu.toml lists what matches no case: gone." in entries
    assert notes(f"{suite}::mine/neg") == ""
    assert "lsts does not exist" in notes(suite, xfail_dir=tmp_path / "lsts")
    assert "has no list mine/native-cpu.toml" in notes(suite, xfail_dir=suite / "xfail/mine")
    assert notes(suite, settings={"dtype": "all"}) == "--set dtype has no effect on these cases."
    assert "suite.toml is not read" in notes(tmp_path)


def test_a_line_that_is_not_toml_is_shown_with_what_an_editor_hides(tmp_path):
    (store(tmp_path / "mine") / "suite.toml").write_bytes("# Ours.\r\nformat =\xa01\r\n".encode("utf-16"))
    with pytest.raises(UsageError, match=r"line 2, column 9\): 'format =\\xa01'"):
        discover([str(tmp_path / "mine")])


def test_the_files_of_an_earlier_run_are_found_again_in_one_look_at_their_folder(tmp_path, monkeypatch):
    files = [store(tmp_path, model_name=f"m{number}.onnx") / f"m{number}.onnx" for number in range(5)]
    results = [
        Result(f"zoo/{file.stem}", "any", Outcome.ERROR, Stage.LOAD, reproduce=f"harness run {file}")
        for file in files
    ]
    looks = []
    monkeypatch.setattr(discovery, "files_not_read", lambda paths: looks.append(paths) or [])
    [selection] = rerun.rediscover(results, CaseOptions())
    assert [(case.id, case.path) for case in selection.cases] == [(f"zoo/{f.stem}", f) for f in files]
    assert len(looks) == 1


def test_a_name_is_printed_where_the_terminal_lacks_its_letters(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["run", str(store(tmp_path / "café")), "-c", "native-cpu", "--list"]) == 0
    assert sys.stdout.buffer.getvalue().strip() == rb"caf\xe9[native-cpu]"
