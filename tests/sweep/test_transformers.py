"""Checkpoints of tiny models with random weights, from a stand-in for the hub's cache."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from onnx_samples import cases, load_path

from harness.core.errors import LoadError, SkipCase
from harness.formats.onnx.references import references

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

ENTRY = f'[models.tiny]\nhub = "acme/tiny"\nrevision = "{"a" * 40}"\n'
EXPORT = ENTRY + 'routes = ["export"]\n'
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
SEQ2SEQ = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
SEQ2SEQ |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}


def save(folder, name, shard="1GB", **settings):
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained(folder, max_shard_size=shard)
    return model


@pytest.fixture
def bert(hub):
    return save(hub, "BertModel", vocab_size=50, **SMALL)


def edit_config(folder, **settings):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def read(folder):
    from harness.cases.models.fetch import fetch
    from harness.cases.models.pretrained import read_pretrained

    entry = cases(folder)[0].entry
    return read_pretrained(fetch(entry), entry)


def test_the_dynamic_onnx_route_gives_one_graph_for_both_sizes(suite, bert):
    subject = load_path(suite(ENTRY + 'routes = ["onnx-dynamic"]'))
    [engine, _] = references(subject.model)
    assert [data.inputs[0].shape for data in subject.data_sets] == [(2, 16), (3, 23)]
    for ids, mask in (data.inputs for data in subject.data_sets):
        wanted = bert(torch.tensor(ids), attention_mask=torch.tensor(mask))[0].detach()
        np.testing.assert_allclose(engine.run([ids, mask])[0], wanted, atol=1e-5)


def test_a_dynamic_route_runs_at_two_sizes_against_the_saved_model(suite, bert):
    subject = load_path(suite(ENTRY + 'routes = ["export-dynamic"]'))
    assert [data.inputs[0].shape for data in subject.data_sets] == [(2, 16), (3, 23)]
    for data in subject.data_sets:
        ids, mask = data.inputs
        assert ids.min() >= 0 and ids.max() < 50 and mask[0].all() and not mask.all()
        wanted = bert(torch.tensor(ids), attention_mask=torch.tensor(mask))[0].detach()
        exported = subject.model.program.module()(*map(torch.tensor, data.inputs))
        for outputs in (subject.references[0].run(data.inputs), exported):
            np.testing.assert_allclose(outputs[0], wanted, atol=1e-5)


def test_a_static_route_takes_given_inputs(suite, bert, tmp_path):
    np.save(tmp_path / "ids.npy", np.array([[5, 6, 7]]))
    subject = load_path(suite(EXPORT), inputs={"input_ids": tmp_path / "ids.npy"})
    assert [array.tolist() for array in subject.data_sets[0].inputs] == [[[5, 6, 7]], [[1, 1, 1]]]
    assert subject.model.program.example_inputs is None
    np.save(tmp_path / "ids.npy", np.zeros((1, 3), np.float32))
    with pytest.raises(LoadError, match=r"ids\.npy: is float32.*'input_ids' is int64"):
        load_path(suite(EXPORT), inputs={"input_ids": tmp_path / "ids.npy"})


def test_an_input_that_the_model_would_ignore_is_an_error(suite, bert):
    with pytest.raises(LoadError, match="did you mean 'token_type_ids'"):
        load_path(suite(EXPORT + "inputs.token_types_ids = { shape = [1] }"))


def test_remote_code_is_never_run(suite, hub, bert, tmp_path):
    (hub / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "own.Config", "AutoModel": "own.OwnModel"}
    edit_config(hub, auto_map=auto_map, attn_implementation="acme/kernel")
    model = read(suite(EXPORT))
    assert type(model) is transformers.BertModel and not model.use_kernels
    assert model.config._attn_implementation == "sdpa"
    edit_config(hub, architectures=["OwnModel"], model_type="own")
    with pytest.raises(LoadError, match="remote code is never run"):
        read(suite(EXPORT))
    assert not (tmp_path / "ran").exists()


def test_pickled_weights_are_not_read(suite, hub, bert):
    (hub / "model.safetensors").rename(hub / "pytorch_model.bin")
    with pytest.raises(SkipCase, match=r"cannot fetch model\.safetensors"):
        read(suite(EXPORT))
    with pytest.raises(LoadError, match="Only safetensors"):
        read(suite(f"[models.local]\npath = '{hub}'"))


def test_missing_weights_are_not_made_up(suite, bert):
    with pytest.raises(LoadError, match="lacks weights that BertForSequenceClassification needs"):
        read(suite(EXPORT + 'architecture = "BertForSequenceClassification"'))


def test_a_sharded_checkpoint_loads(suite, hub):
    saved = save(hub, "BertModel", shard="2KB", vocab_size=50, **SMALL)
    assert (hub / "model.safetensors.index.json").exists()
    torch.testing.assert_close(read(suite(EXPORT)).state_dict(), saved.state_dict())


TOKENS = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
KINDS = {
    "ViTModel": ({"image_size": 8, "patch_size": 4, **SMALL}, ["pixel_values"]),
    "LlamaForCausalLM": ({"vocab_size": 50, **SMALL}, ["input_ids", "attention_mask"]),
    "T5ForConditionalGeneration": (
        {"vocab_size": 50, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2},
        ["input_ids", "attention_mask", "decoder_input_ids"],
    ),
    "WhisperForConditionalGeneration": (
        {"vocab_size": 50, "num_mel_bins": 4, "max_source_positions": 6, **SEQ2SEQ, **TOKENS},
        ["input_features", "decoder_input_ids"],
    ),
    "Wav2Vec2ForCTC": ({"conv_dim": [4] * 7, "num_conv_pos_embedding_groups": 2, **SMALL}, ["input_values"]),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_model_accepts_its_usual_inputs(suite, hub, name):
    from harness.cases import CaseOptions
    from harness.cases.models.exporting import Plain
    from harness.cases.models.handles import USUAL_SIZES
    from harness.cases.models.pretrained import usual_inputs
    from harness.cases.models.torch_inputs import Inputs

    settings, names = KINDS[name]
    saved, model = save(hub, name, **settings), read(suite(EXPORT))
    specs = usual_inputs(model)
    assert list(specs) == names
    sizes = {size: pair[0] for size, pair in USUAL_SIZES.items()}
    tensors = list(map(torch.tensor, Inputs(specs, CaseOptions(), name).data_set(sizes, 0)))
    wanted = saved(**dict(zip(names, tensors, strict=True)))[0]
    torch.testing.assert_close(Plain(model, names)(*tensors)[0], wanted)


def test_the_detr_entry_puts_timm_names_on_the_built_in_backbone(hub):
    from safetensors.torch import load_file, save_file

    from harness.cases.models.pretrained import read_pretrained

    def timm_name(key):
        key = key.replace("embedder.embedder.", "layer.0.").replace("shortcut.convolution", "downsample.0")
        key = key.replace("shortcut.normalization", "downsample.1")
        key = re.sub(r"encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", key)
        return re.sub(
            r"layer\.(\d)\.(c|n)\w+", lambda m: ("conv", "bn")[m[2] == "n"] + str(int(m[1]) + 1), key
        )

    entry = cases("models/detr-resnet-50-export")[0].entry
    small = {"embedding_size": 4, "hidden_sizes": [8] * 4, "depths": [1] * 4}
    backbone = entry.config["backbone_config"] | small
    saved = save(hub, "DetrForObjectDetection", backbone_config=dict(backbone), num_queries=2, **SEQ2SEQ)
    weights = {timm_name(key): value for key, value in load_file(hub / "model.safetensors").items()}
    assert "model.backbone.conv_encoder.model.layer4.0.bn3.weight" in weights
    save_file(weights, hub / "model.safetensors")
    edit_config(hub, backbone="resnet50", backbone_config=None)
    model = read_pretrained(hub, replace(entry, config={"backbone_config": backbone}))
    torch.testing.assert_close(model.state_dict(), saved.state_dict())


def test_decode_steps_are_those_of_generate_and_run_on_one_program(suite, hub):
    saved = save(hub, "LlamaForCausalLM", vocab_size=50, initializer_range=0.5, eos_token_id=None, **SMALL)
    subject = load_path(suite(ENTRY + 'routes = ["export-decode"]\nsizes = { batch = 1 }'))
    prompt, *steps = (list(map(torch.tensor, data.inputs)) for data in subject.data_sets)
    generated = saved.generate(prompt[0], max_new_tokens=8, do_sample=False)
    assert [step[0].item() for step in steps] == generated[0, 16:].tolist()
    assert [step[2].shape[2] for step in (prompt, *steps)] == [0, *range(16, 24)]
    assert subject.feedback == {2: 1, 3: 2}
    exported = subject.model.program.module(check_guards=False)
    torch.testing.assert_close(exported(*steps[-1])[0], saved(generated).logits[:, -1:], atol=1e-4, rtol=0)


def test_a_model_with_no_cache_has_no_decode_case(suite, bert):
    with pytest.raises(SkipCase, match="BertModel is no decoder"):
        load_path(suite(ENTRY + 'routes = ["export-decode"]'))


def test_int8_weights_reach_all_of_gpt2s_layers(suite, hub):
    pytest.importorskip("torchao")
    save(hub, "GPT2LMHeadModel", n_layer=1, n_embd=8, n_head=2, vocab_size=50)
    [case] = cases(suite(EXPORT + 'precisions = ["int8"]'))
    weights = case.load().model.program.state_dict.values()
    assert case.id == "zoo/tiny-export-int8"
    assert [weight.qdata.dtype for weight in weights if hasattr(weight, "qdata")] == [torch.int8] * 5


def test_a_variant_in_16_bits_has_them_in_its_inputs_and_outputs(suite, hub):
    save(hub, "ViTModel", **KINDS["ViTModel"][0])
    subject = load_path(suite(EXPORT), variants=("bfloat16",))
    [image] = subject.data_sets[0].inputs
    assert {x.dtype.name for x in (image, *subject.references[0].run([image]))} == {"bfloat16"}


def test_a_program_may_return_a_dynamic_cache(tmp_path):
    from harness.formats.torch.export import export

    llama, ids = save(tmp_path, "LlamaForCausalLM", vocab_size=50, **SMALL), torch.tensor([[1, 2, 3]])
    torch.export.save(export(llama, ((ids,), {})), tmp_path / "llama.pt2")
    torch.utils._pytree._deregister_pytree_node(transformers.DynamicCache)  # as in another process
    subject = load_path(tmp_path / "llama.pt2")
    logits, keys, values = subject.references[0].run([ids.numpy()])
    [layer] = llama(ids).cache.layers
    assert logits.shape == (1, 3, 50)
    np.testing.assert_allclose([keys, values], [layer.keys.detach(), layer.values.detach()], atol=1e-6)
