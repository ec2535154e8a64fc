import numpy as np
import onnx
import pytest
from onnx_samples import NEG, load, load_path, model, reference_outputs

from harness.core.case import DataSet
from harness.core.compare import compare
from harness.core.errors import LoadError
from harness.formats.onnx.folders import write_case_folder
from harness.formats.onnx.reading import parse_model

X = np.arange(6, dtype=np.float32).reshape(2, 3)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
IF_CYCLE = """(bool c) => (float y) {
    a = If(c) <then_branch = t () => (float p) { p = Neg(y) }, else_branch = e () => (float q) { q = Abs(y) }>
    y = Neg(a) }"""
RECURSIVE = """(float x) => (float y) { y = my.F(x) }
    <domain: "my", opset_import: ["my": 1]> F (a) => (b) { b = my.F(a) }"""


def serialised(graph):
    return model(graph).SerializeToString()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (serialised(NEG)[:30], "cut off"),
        (b"<html>Not found</html>", "not an ONNX model"),
        (LFS, "Git LFS pointer"),
        (serialised("(float x) => (float y) { a = Add(x, y) y = Neg(a) }"), "cyclic.*Add#0"),
        (serialised(IF_CYCLE), "cyclic"),
        (serialised(RECURSIVE), "cyclic.*F -> F"),
        (serialised("(float x) => (float y) { y = Add(x, z) }"), "'z', which nothing defines"),
        (serialised("(float x) => (float y) { z = Neg(x) }"), "nothing defines the output 'y'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_model(workdir, content, cause):
    (workdir / "m.onnx").write_bytes(content)
    with pytest.raises(LoadError, match=rf"m\.onnx: .*{cause}"):
        load_path("m.onnx")


def test_a_model_cut_off_anywhere():
    whole = serialised(NEG)
    for length in range(len(whole)):
        with pytest.raises(LoadError):
            parse_model(whole[:length], "m.onnx")


def test_nodes_out_of_order_are_sorted():
    subject = load("(float x) => (float y) { y = Abs(a) a = Neg(x) }")
    assert [node.op_type for node in subject.model.proto.graph.node] == ["Neg", "Abs"]


def with_external_weights(folder, location="w.bin"):
    proto = model("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    weights = proto.graph.initializer.add(name="w", data_type=1, dims=[2, 3], data_location=1)
    for key, value in (("location", location), ("offset", "8"), ("length", "24")):
        weights.external_data.add(key=key, value=value)
    folder.mkdir()
    (folder / "w.bin").write_bytes(bytes(8) + X.tobytes())
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


def test_external_data_stays_on_disk_and_reaches_both_references(workdir):
    subject = load_path(with_external_weights(workdir / "é 1"))
    for reference in subject.references:
        np.testing.assert_array_equal(reference.run([X])[0], 2 * X)
    assert not subject.model.proto.graph.initializer[0].raw_data
    write_case_folder(workdir / "copy", subject.model.proto, [DataSet([X])], base_dir=workdir / "é 1")
    np.testing.assert_array_equal(reference_outputs(load_path("copy"))[0], 2 * X)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("../other.bin", "outside the model's folder"),
        ("{workdir}/other.bin", "outside the model's folder"),
        ("link.bin", "outside the model's folder"),
        ("absent.bin", "missing"),
        ("short.bin", "cut off"),
        ("lfs.bin", "Git LFS pointer"),
    ],
)
def test_bad_external_data(workdir, location, cause):
    path = with_external_weights(workdir / "m", location.format(workdir=workdir))
    (workdir / "other.bin").write_bytes(bytes(32))
    (path.parent / "link.bin").symlink_to(workdir / "other.bin")
    (path.parent / "short.bin").write_bytes(bytes(31))
    (path.parent / "lfs.bin").write_bytes(LFS)
    with pytest.raises(LoadError, match=cause):
        load_path(path)


def test_a_case_folder_round_trip(workdir):
    proto = model(
        "(seq(float[N]) s, optional(int64[1]) o) => (seq(float[N]) t, bool h)"
        "{ t = Identity(s) h = OptionalHasElement(o) }"
    )
    optionals = [None, *(np.int64([n]) for n in range(11))]
    written = [DataSet([[X[0], X[1]], o], [[X[0], X[1]], np.array(o is not None)]) for o in optionals]
    read = load_path(write_case_folder(workdir / "c", proto, written)).data_sets
    for before, after in zip(written, read, strict=True):
        assert compare([*after.inputs, *after.expected], [*before.inputs, *before.expected], None).ok


def tensor_file(array):
    return onnx.numpy_helper.from_array(array).SerializeToString()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("input_0.pb", tensor_file(X.T), r"has shape \[3, 2\], and the model takes \[2, 3\]"),
        ("input_0.pb", tensor_file(X.astype(np.float64)), "has dtype float64"),
        ("input_0.pb", None, "input_0.pb is missing"),
        ("output_1.pb", tensor_file(X), "output_1.pb is one too many"),
        ("output_0.pb", b"", "output_0.pb: the file is empty"),
        ("output_0.pb", tensor_file(X)[:-3], "output_0.pb: is cut off"),
        ("output_0.pb", LFS, "Git LFS pointer"),
        ("../model.onnx", None, "model.onnx: cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_data_set(workdir, name, content, cause):
    file = write_case_folder(workdir / "c", model(NEG), [DataSet([X], [-X])] * 2) / "test_data_set_1" / name
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(LoadError, match=cause):
        load_path("c")


def test_the_evaluator_is_not_used_where_it_is_wrong():
    subject = load(model("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }", opset=11))
    np.testing.assert_allclose(reference_outputs(subject)[0].sum(axis=(1, 2)), 1, rtol=1e-5)
    with pytest.raises(RuntimeError, match="Softmax before opset 13"):
        subject.references[1].run(subject.data_sets[0].inputs)


TEXT = f'# naïve\n<ir_version: 9, opset_import: ["": 18]>\ng {NEG}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_in_onnx_text_as_an_editor_saves_it(workdir, encoding):
    (workdir / "m.onnxtxt").write_text(TEXT, encoding, newline="\r\n")
    subject = load_path("m.onnxtxt")
    np.testing.assert_array_equal(reference_outputs(subject)[0], -subject.data_sets[0].inputs[0])


def test_a_model_in_onnx_text_has_the_stored_outputs_of_its_folder(workdir):
    folder = write_case_folder(workdir / "case", model(NEG), [DataSet([X], [X + 1])])
    (folder / "model.onnx").rename(folder / "model.onnxtxt").write_text(TEXT, "utf-8")
    np.testing.assert_array_equal(load_path(folder).data_sets[0].expected[0], X + 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not ONNX text"),
        (TEXT.replace("Neg(x)", "Neg(x"), r"Expected character \) not found.*line: 3"),
        (TEXT.replace("Neg(x)", "Neg(z)"), "'z', which nothing defines"),
        (TEXT.replace("float[2,3] x", "seq(" * 80 + "float" + ")" * 80 + " x"), "nested too deeply"),
    ],
    ids=["empty", "syntax", "undefined", "deep"],
)
def test_broken_onnx_text(workdir, text, cause):
    (workdir / "m.onnxtxt").write_text(text, "utf-8")
    with pytest.raises(LoadError, match=rf"m\.onnxtxt: .*{cause}"):
        load_path("m.onnxtxt")
