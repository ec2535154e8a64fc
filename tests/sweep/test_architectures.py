"""Model types that are discovered, shrunk and seeded."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from harness.cases import CaseOptions, discover
from harness.cases.architectures import source
from harness.cases.architectures.loading import working_models
from harness.cases.architectures.recipes import read_recipes
from harness.cases.architectures.shrinking import Degree, shrunk
from harness.cli import main
from harness.core.errors import SkipCase, UsageError
from harness.core.results import Outcome, read_run

SUITE = Path(__file__).parents[2] / "suites" / "architectures"


@pytest.fixture(scope="module")
def cases():
    [selection] = discover(["architectures"], CaseOptions(settings={"route": "export,export-dynamic"}))
    return {case.id.partition("/")[2]: case for case in selection.cases}


def test_every_model_type_is_a_case(cases):
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

    assert {f"{name}-export" for name in CONFIG_MAPPING_NAMES} <= cases.keys()
    assert "diffusers/UNet2DModel-export" in cases


def test_a_missing_package_says_what_to_install(monkeypatch):
    monkeypatch.setattr(source.metadata, "distributions", lambda name: [])
    assert "'.[vision]'" in source._families("timm")


def test_shrinking_keeps_a_layer_of_each_kind_and_the_special_tokens():
    settings = {
        "num_hidden_layers": 12,
        "layer_types": ["sliding"] * 5 + ["full"] + ["sliding"] * 6,
        "hidden_size": 768,
        "num_attention_heads": 12,
        "vocab_size": 50_000,
        "eos_token_id": 49_999,
        "rope_theta": 1e4,
    }
    small = shrunk(settings, read_recipes(SUITE / "recipes.toml"), Degree.FULLY)
    assert (small["num_hidden_layers"], small["layer_types"]) == (2, ["sliding", "full"])
    assert small["hidden_size"] % small["num_attention_heads"] == 0 and small["hidden_size"] < 100
    assert small["eos_token_id"] < small["vocab_size"] < 1000 and small["rope_theta"] == 1e4


@pytest.mark.parametrize("name", ["llama", "mobilevit"])
def test_outputs_are_of_moderate_size_and_depend_on_every_layer(cases, name):
    module, specs = next(working_models(cases[f"{name}-export"]))
    inputs = [
        torch.randn(2, *spec.shape[1:]) if spec.dtype == "float32" else torch.arange(24).reshape(2, 12) + 3
        for spec in specs.values()
    ]
    outputs = module.requires_grad_()(*inputs)
    assert 0.01 < outputs[0].std() < 100
    sum((y * torch.randn_like(y)).sum() for y in outputs).backward()
    matrices = [(key, weight) for key, weight in module.named_parameters() if weight.ndim > 1]
    assert matrices and [key for key, weight in matrices if not weight.grad.abs().max() > 1e-4] == []


def test_the_seed_decides_the_weights_and_a_dynamic_route_has_two_sizes(cases):
    first, again = (cases["gpt2-export-dynamic"].load() for _ in range(2))
    inputs = first.data_sets[1].inputs
    assert inputs[0].shape != first.data_sets[0].inputs[0].shape
    np.testing.assert_array_equal(first.references[0].run(inputs)[0], again.references[0].run(inputs)[0])


def test_a_config_with_no_model_is_skipped_with_the_reason(cases):
    with pytest.raises(SkipCase, match="no model class"):
        cases["idefics_vision-export"].load()


def test_a_mixture_of_experts_passes(tmp_path):
    assert main(["sweep", "architectures/mixtral-export", "-c", "native-jit", "--out", str(tmp_path)]) == 0
    [result] = read_run(tmp_path).results
    assert (result.outcome, result.weak) == (Outcome.PASS, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule = [{ keys = '(', most = 1 }]", "no regular expression"),
        ("rule = [{ keys = 'a', role = 'head' }]", "heads"),
        ("[exceptions.transformer]", "transformers"),
    ],
)
def test_bad_recipes_are_refused_by_name(tmp_path, text, message):
    shutil.copy(SUITE / "suite.toml", tmp_path)
    (tmp_path / "recipes.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"recipes\.toml.*{message}"):
        discover([str(tmp_path)])
