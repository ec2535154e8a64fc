"""Manifests, fetching, archives, and the inputs of ONNX files."""

import functools
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import numpy as np
import onnx
import pytest
from onnx_samples import NEG, cases, load_path, model

from harness.cases.models import archives
from harness.core.case import DataSet
from harness.core.errors import LoadError, SkipCase, UsageError
from harness.formats.onnx.folders import write_case_folder

HUB = f'hub = "acme/tiny"\nrevision = "{"a" * 40}"\n'
TEXT = """(int64[b,n] ids, int64[b,n] keep, int64[b] lengths, float[2] scales)
    => (int64[b,n] y) { y = Mul(ids, keep) }"""
TEXT_ENTRY = """[models.text]
path = "text.onnx"
sizes = { b = [2, 3], n = [6, 9] }
inputs.ids = { range = [100, 200] }
inputs.keep = { mask = true }
inputs.lengths = { value = "n" }
inputs.scales = { value = [0.5, 2] }
"""


def test_the_built_in_manifest_lists_its_cases_without_fetching():
    found = cases("models")
    assert len(found) >= 24 and len({case.entry.hub for case in found}) >= 14
    assert {"models/minilm-export-dynamic", "models/piper-ljspeech"} <= {case.id for case in found}
    assert all(case.entry.megabytes for case in found)


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ('hub = "a/b"\nrevision = "main"', "40 hex digits"),
        ('path = "a.onnx"\nurl = "https://example.org/a"', "exactly one of"),
        ('url = "https://example.org/a.tgz"', "needs a 'sha256'"),
        ('url = "file:///a.tgz"', "must start with https"),
        (HUB + "rotes = []", "did you mean 'routes'"),
        (HUB + 'routes = ["onx"]', "did you mean 'onnx'"),
        (HUB + 'file = "a.onnx"\nroutes = ["onnx"]', "only to a transformers model"),
        (HUB + "sizes = { batch = [1, 2, 3] }", "a list of two"),
        (HUB + "inputs.x = { range = [0, 1] }", "needs a 'shape'"),
        (HUB + "inputs.x = { shape = [1], range = [3, 1] }", "low below high"),
        (HUB + "rename = { '(' = 'x' }", "cannot rename"),
        (HUB + 'megabytes = "9"', "must be a number"),
    ],
)
def test_a_bad_entry_is_named(suite, entry, problem):
    with pytest.raises(UsageError, match=rf"models\.toml, \[models\.bad\].*{problem}"):
        cases(suite(f"[models.bad]\n{entry}"))


@pytest.fixture
def text_suite(suite):
    folder = suite(TEXT_ENTRY)
    onnx.save(model(TEXT), folder / "text.onnx")
    return folder


def test_inputs_follow_the_manifest_at_two_sizes(text_suite):
    for data, (batch, length) in zip(load_path(text_suite).data_sets, [(2, 6), (3, 9)], strict=True):
        ids, keep, lengths, scales = data.inputs
        assert ids.shape == keep.shape == (batch, length) and ids.min() >= 100 and ids.max() < 200
        assert keep[0].all() and keep[:, 0].all() and not keep[1:, -1].any() and (np.diff(keep) <= 0).all()
        assert lengths.tolist() == [length] * batch
        assert scales.tolist() == [0.5, 2] and scales.dtype == np.float32


def test_inputs_are_seeded(text_suite):
    first, again, other = (load_path(text_suite, seed=seed).data_sets[0].inputs[0] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()


def test_the_command_line_wins_over_the_manifest(text_suite, tmp_path):
    assert [d.inputs[0].shape for d in load_path(text_suite, dims={"n": 4}).data_sets] == [(2, 4), (3, 4)]
    np.save(tmp_path / "ids.npy", np.array([[7, 8, 9]]))
    ids, keep, lengths, _ = load_path(text_suite, inputs={"ids": tmp_path / "ids.npy"}).data_sets[1].inputs
    assert (ids.tolist(), keep.shape, lengths.tolist()) == ([[7, 8, 9]], (1, 3), [3])
    with pytest.raises(UsageError, match="--dim names 'm'"):
        cases(text_suite, dims={"m": 4})


def test_a_misspelt_input_is_an_error(text_suite, suite):
    with pytest.raises(LoadError, match=r"no input 'idz'.*did you mean 'ids'"):
        load_path(suite(TEXT_ENTRY.replace("inputs.ids", "inputs.idz")))


def test_a_random_model_is_property_checked_unless_declared_deterministic(suite):
    entry = '[models.noisy]\npath = "noisy.onnx"\ninputs.scale = { value = 0 }\n'
    graph = "(float[4] scale) => (float[4] y) { noise = RandomNormalLike(scale) y = Mul(noise, scale) }"
    onnx.save(model(graph), suite(entry) / "noisy.onnx")
    assert load_path(suite(entry)).property_check
    assert load_path(suite(entry + 'deterministic = "no noise"')).property_check is None


def test_a_hub_file_comes_from_its_pinned_revision(suite, hub):
    onnx.save(model(NEG), hub / "neg.onnx")
    entry = f'[models.neg]\n{HUB}file = "neg.onnx"'
    assert load_path(suite(entry)).ops == ["Neg"]
    with pytest.raises(SkipCase, match=r"cannot fetch neg\.onnx of acme/tiny at bbbb"):
        load_path(suite(entry.replace("a" * 40, "b" * 40)))


def test_an_absent_path_is_skipped(suite):
    with pytest.raises(SkipCase, match=r"gone\.onnx is not on this machine"):
        load_path(suite('[models.gone]\npath = "gone.onnx"'))


@pytest.fixture
def zoo_archive(tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    folder = write_case_folder(tmp_path / "neg", model(NEG), [DataSet([x], [-x])])
    (folder / "model.onnx").rename(folder / "neg-7.onnx")
    (folder / "._neg-7.onnx").write_text("from macOS")
    with tarfile.open(tmp_path / "neg-7.tar.gz", "w:gz") as tar:
        tar.add(folder, "neg")
    return tmp_path / "neg-7.tar.gz"


def test_a_zoo_archive_is_a_case_with_its_stored_outputs(zoo_archive):
    [case] = cases(zoo_archive)
    assert case.id == "neg-7"
    assert case.load().data_sets[0].expected[0].tolist() == [[0, -1, -2], [-3, -4, -5]]


def test_a_url_is_checked_and_cached(suite, zoo_archive):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=zoo_archive.parent)
    digest = hashlib.sha256(zoo_archive.read_bytes()).hexdigest()
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def load(name, sha256):
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            return load_path(suite(f'[models.neg]\nurl = "{url}"\nsha256 = "{sha256}"'))

        try:
            with pytest.raises(LoadError, match="another sha256"):
                load(zoo_archive.name, "0" * 64)
            with pytest.raises(SkipCase, match="404"):
                load("other.tar.gz", digest)
            assert load(zoo_archive.name, digest).ops == ["Neg"]
            zoo_archive.unlink()
            assert load(zoo_archive.name, digest).ops == ["Neg"]
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "kind", "problem"),
    [
        ("../../../../escaped", tarfile.REGTYPE, "outside its folder"),
        ("{tmp}/escaped", tarfile.REGTYPE, "outside its folder"),
        ("a\\..\\..\\escaped", tarfile.REGTYPE, "outside its folder"),
        ("escaped", tarfile.SYMTYPE, "a link"),
        ("escaped", tarfile.LNKTYPE, "a link"),
        ("escaped", tarfile.FIFOTYPE, "special file"),
    ],
)
def test_an_unsafe_tar_is_refused(tmp_path, name, kind, problem):
    member = tarfile.TarInfo(name.format(tmp=tmp_path))
    member.type, member.linkname = kind, str(tmp_path)
    with tarfile.open(tmp_path / "bad.tgz", "w:gz") as tar:
        tar.addfile(member, io.BytesIO())
    with pytest.raises(LoadError, match=problem):
        load_path(tmp_path / "bad.tgz")
    assert not list(tmp_path.rglob("*escaped"))


def test_zips_are_held_to_the_same_rules(tmp_path, monkeypatch):
    def unpack(name, content):
        with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
            zipped.writestr(name, content)
        return archives.unpack(tmp_path / "a.zip")

    assert (unpack("in/a.onnx", "model") / "a.onnx").read_text() == "model"
    with pytest.raises(LoadError, match="outside its folder"):
        unpack("../a.onnx", "model")
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED", 0)
    with pytest.raises(LoadError, match="far more than a model"):
        unpack("a.onnx", bytes(1 << 20))


def test_a_cut_off_archive_leaves_nothing_in_the_cache(zoo_archive, tmp_path):
    zoo_archive.write_bytes(zoo_archive.read_bytes()[:-150])
    with pytest.raises(LoadError, match=r"neg-7\.tar\.gz: is cut off"):
        load_path(zoo_archive)
    assert not list((tmp_path / "cache").glob("*/unpacked/*"))
