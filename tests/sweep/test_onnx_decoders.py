"""A hand-written decoder in the shape of a published one, hub caches, and weights as parameters."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_samples import cases, load_path, model, reference_outputs

from harness.backends import get_config
from harness.cli import main
from harness.core.errors import LoadError
from harness.core.results import read_run
from harness.formats.onnx.external_files import external_files
from harness.runner import Pool, Settings

pytestmark = pytest.mark.usefixtures("rules_of_its_own")

DECODER = """(int64[batch, length] input_ids, int64[batch, total] attention_mask,
              float[batch, 1, past, 32] "past_key_values.0.key")
  => (float[batch, length, 40] logits, float[batch, 1, total, 32] "present.0.key") {
    one = Constant<value_ints = [1]>()
    x = Gather(table, input_ids)
    heads = Unsqueeze(x, one)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", heads)
    two = Constant<value_ints = [2]>()
    context = ReduceMean<keepdims = 0>("present.0.key", two)
    sum = Add(x, context)
    logits = MatMul(sum, head)
}"""
# Wrong only for one token on a cache.
FAULT = """
from harness.lowering.onnx import rule
from harness.lowering.primitives import concat, where

@rule("Concat")
def joined(*parts, axis):
    return concat([parts[0], where(parts[1].shape[2] <= 1, -parts[1], parts[1])], axis)
"""


def decoder():
    proto, rng = model(DECODER), np.random.default_rng(0)
    for name, shape in (("table", (40, 32)), ("head", (32, 40))):
        proto.graph.initializer.append(numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
    return proto


@pytest.fixture
def file(tmp_path):
    onnx.save(decoder(), tmp_path / "decoder.onnx")
    return tmp_path / "decoder.onnx"


def test_each_step_takes_the_references_token_and_a_longer_cache(file):
    subject = load_path(file)
    assert [[x.shape for x in data.inputs] for data in subject.data_sets] == [
        [(2, 16), (2, 16), (2, 1, 0, 32)],
        *([(2, 1), (2, past + 1), (2, 1, past, 32)] for past in range(16, 24)),
    ]
    for number, step in enumerate(subject.data_sets[1:]):
        logits, present = reference_outputs(subject, number)
        assert step.inputs[0][:, 0].tolist() == logits[:, -1].argmax(-1).tolist()
        assert np.array_equal(step.inputs[2], present)


def test_a_given_length_of_the_cache_means_one_call(file):
    [data] = load_path(file, dims={"batch": 1, "length": 2, "past": 3, "total": 5}).data_sets
    assert data.inputs[2].shape == (1, 1, 3, 32)


def test_the_compiled_models_own_cache_is_fed_back(file, tmp_path):
    (tmp_path / "drift.py").write_text(FAULT.replace("-parts[1]", "parts[1] * 1.00001"))
    config = get_config("native-cpu").with_rules([str(tmp_path / "drift.py")])
    [case] = cases(file)
    with Pool(Settings(jobs=1)) as pool:
        evaluation = pool.evaluate(case, config)
    assert evaluation.result.outcome == "pass" and not evaluation.result.specialised
    ours, references = evaluation.outputs[7][1], case.load().data_sets[8].inputs[2]
    assert not np.array_equal(ours, references)
    for last in (evaluation.outputs[8], evaluation.expected[8]):
        assert np.array_equal(last[1][:, :, :-1], ours)


def test_triage_finds_a_fault_of_the_decode_step(file, tmp_path):
    (tmp_path / "fault.py").write_text(FAULT)
    out = tmp_path / "out"
    pytest.importorskip("torch_mlir")  # whose compiles are the quickest
    main(["triage", str(file), "-c", "native-jit", "--rules", str(tmp_path / "fault.py"), "--out", str(out)])
    assert json.loads((out / "triage.json").read_text())["ops"] == ["Concat"]


def test_fewer_bits_are_cases_of_their_own(suite, file):
    folder = suite(f"[models.tiny]\npath = '{file}'\nprecisions = ['int8', 'int4', 'float16']")
    int8, int4, half = (case.load() for case in cases(folder))
    for subject, bits in ((int8, 8), (int4, 4)):
        [node] = [node for node in subject.model.proto.graph.node if node.op_type == "MatMulNBits"]
        assert onnx.helper.get_node_attr_value(node, "bits") == bits and len(subject.data_sets) == 9
    assert [x.dtype.name for x in reference_outputs(half, 8)] == ["float16", "float16"]


def in_hub_cache(snapshot):
    """As huggingface_hub leaves it: links to the repository's blobs, and from there to the shared ones."""
    (inner := snapshot / "onnx").mkdir()
    onnx.save(decoder(), inner / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    repository = snapshot.parents[1]
    (repository / "blobs").mkdir()
    for name, blob in (("model.onnx", "aa11"), ("model.onnx_data", "bb22")):
        (shared := repository.parent / "blobs" / blob[:2]).mkdir(parents=True)
        (inner / name).rename(shared / blob)
        (repository / "blobs" / blob).symlink_to(f"../../blobs/{blob[:2]}/{blob}")
        (inner / name).symlink_to(f"../../../blobs/{blob}")
    return inner / "model.onnx"


def test_external_data_behind_a_hub_caches_links(suite, hub, file):
    path, wanted = in_hub_cache(hub), reference_outputs(load_path(file))[0]
    entry = f'[models.tiny]\nhub = "acme/tiny"\nrevision = "{"a" * 40}"\nfile = "onnx/model.onnx"'
    for subject in (load_path(suite(entry)), load_path(path)):
        for reference in subject.references:
            np.testing.assert_allclose(reference.run(subject.data_sets[0].inputs)[0], wanted, atol=1e-4)
    assert external_files(path) == {path.with_name("model.onnx_data")}


def test_a_link_that_leaves_the_hub_cache_is_refused(hub, tmp_path):
    data = (path := in_hub_cache(hub)).with_name("model.onnx_data")
    (tmp_path / "elsewhere").write_bytes(data.read_bytes())
    data.unlink()
    data.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(LoadError, match="outside the model's folder"):
        load_path(path)


def test_weights_as_parameters_stay_out_of_the_module(tmp_path):
    (tmp_path / "my.toml").write_text('[configs.outside]\nextends = "native-cpu"\nparameters_from = 0')
    (folder := tmp_path / "models").mkdir()
    for seed in range(2):  # one module with other weights, which the cache must not mix up
        proto = model("(float[2, 256] x) => (float[2, 256] y) { y = MatMul(x, w) }")
        weight = np.random.default_rng(seed).standard_normal((256, 256), np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(weight, "w"))
        onnx.save(proto, folder / f"{seed}.onnx")
    assert (
        main(["run", str(folder), "-c", str(tmp_path / "my.toml"), "-n1", "--out", str(tmp_path / "run")])
        == 0
    )
    results = read_run(tmp_path / "run").results
    assert [(result.outcome, result.module_size < weight.nbytes / 4) for result in results] == [
        ("pass", True)
    ] * 2
