"""Normalisation, recurrent layers and attention, on what the standard's node cases leave out."""

import numpy as np
import pytest
from lowering.node_batches import Call, check_calls, int32s, model_of
from lowering.support import floats, ints, onnxruntime_outputs

from harness.lowering import InvalidModel, Unsupported, lower_onnx

both_shapes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def test_a_large_mean_does_not_spoil_the_variance():
    x = np.arange(16, dtype=np.float32).reshape(1, 2, 8) % 4 + 4096
    y = [((x - 4097.5) / np.sqrt(1.25 + 1e-5)).astype(np.float32)]
    one, zero = np.ones(2, np.float32), np.zeros(2, np.float32)
    calls = [
        Call("LayerNormalization", [x, np.ones(8, np.float32)], expected=y),
        Call("InstanceNormalization", [x, one, zero], expected=y),
        Call("GroupNormalization", [x, one, zero], {"num_groups": 1}, expected=y),
        Call("MeanVarianceNormalization", [x], {"axes": [2]}, expected=y),
    ]
    check_calls(calls)


@both_shapes
def test_older_opsets_keep_their_meaning(dynamic):
    x = floats(2, 4, 3)
    parameters = [abs(floats(4, 3, seed=seed)) for seed in range(4)]
    check_calls([Call("BatchNormalization", [x, *parameters], {"spatial": 0})], opset=7, dynamic=dynamic)
    groups = x.reshape(2, 2, 6)
    plain = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    scale, bias = floats(2), floats(2, seed=1)
    y = (plain * scale[:, None] + bias[:, None]).reshape(x.shape)
    call = Call("GroupNormalization", [x, scale, bias], {"num_groups": 2}, expected=[y])
    check_calls([call], opset=18, dynamic=dynamic)


def _recurrent(op, gates, direction, *extra, lengths=None, **attributes):
    ways = 2 if direction == "bidirectional" else 1
    weights = [floats(ways, gates * 3, 2), floats(ways, gates * 3, 3), floats(ways, gates * 6)]
    inputs = [floats(4, 3, 2), *weights, lengths, floats(ways, 3, 3), *extra]
    return Call(op, inputs, {"hidden_size": 3, "direction": direction, **attributes}, 2 + (op == "LSTM"))


@both_shapes
def test_recurrent_layers(dynamic):
    lengths, cell = int32s(2, 4, 0), floats(2, 3, 3, seed=1)
    shaped = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    calls = [
        _recurrent("RNN", 1, "bidirectional", lengths=lengths, activations=["Relu", "Softsign"], clip=0.8),
        _recurrent("GRU", 3, "reverse", lengths=lengths, linear_before_reset=1),
        _recurrent("GRU", 3, "forward", activations=["HardSigmoid", "LeakyRelu"], clip=1.5, **shaped),
        _recurrent("LSTM", 4, "bidirectional", cell, floats(2, 9), lengths=lengths, clip=0.7),
        _recurrent("LSTM", 4, "reverse", cell[:1], input_forget=1),
    ]
    check_calls(calls, dynamic=dynamic)


def test_a_recurrent_loop_with_open_sizes_on_iree():
    call = _recurrent("LSTM", 4, "reverse", floats(1, 3, 3, seed=1), lengths=int32s(2, 4, 1))
    check_calls([call], iree=True, dynamic=True)


def _ms(op, inputs, outputs=1, **attributes):
    return Call(f"com.microsoft.{op}", inputs, attributes, outputs)


@both_shapes
def test_fused_ops_of_onnxruntime(dynamic):
    x, skip, gamma, beta = floats(2, 3, 4), floats(2, 3, 4, seed=1), floats(4), floats(4, seed=1)
    ids, tables = int32s([1, 4, 2], [0, 3, 3]), [floats(5, 4), floats(6, 4), floats(2, 4)]
    image, kernel = floats(1, 2, 4, 4), floats(3, 2, 2, 2)
    calls = [
        Call("LayerNormalization", [x, gamma, beta], {}, 3),
        Call("SimplifiedLayerNormalization", [x, gamma], {}, 2),
        _ms("Gelu", [x]),
        _ms("BiasGelu", [x, gamma]),
        _ms("FastGelu", [x, gamma]),
        _ms("QuickGelu", [x], alpha=1.3),
        _ms("SkipLayerNormalization", [x, skip[:1], gamma, beta, floats(4, seed=2)]),
        _ms("SkipSimplifiedLayerNormalization", [x, skip, gamma], epsilon=0.1),
        _ms("EmbedLayerNormalization", [ids, ids % 2, *tables, gamma, beta, int32s([1, 1, 0], [1, 0, 0])], 3),
        _ms("FusedMatMul", [x, skip], alpha=0.5, transB=1),
        _ms("FusedMatMul", [x, floats(3, 2, 5)], transA=1, transBatchA=1),
        _ms("FusedGemm", [x[0], skip[0], gamma[:3]], transB=1, activation="LeakyRelu", activation_alpha=0.2),
        _ms("FusedConv", [image, kernel, gamma[:3], floats(1, 3, 3, 3)], activation="Relu"),
        _ms("FusedConv", [image, kernel], activation="Clip", activation_params=[-0.5, 1.0]),
        _ms("CDist", [x[0], skip[1]], metric="euclidean"),
        _ms("Inverse", [floats(2, 3, 3)]),
    ]
    for inner, bias in ((1, skip[:, :1]), (0, skip[:1])):
        weights = np.exp(x + bias)
        calls.append(_ms("BiasSoftmax", [x, bias], axis=2, is_inner_broadcast=inner))
        calls[-1].expected = [weights / weights.sum(2, keepdims=True)]
    check_calls(calls, dynamic=dynamic, opset=14)


@both_shapes
def test_fused_ops_that_onnxruntime_has_on_gpus_only(dynamic):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    arrays = floats(2, 3, 4), floats(2, 3, 4, seed=1), floats(4), floats(4, seed=1), floats(4, 4)
    x, skip, gamma, beta, w = map(torch.from_numpy, arrays)
    image = torch.from_numpy(floats(2, 4, 3, 5))
    normalized, channels_last = functional.group_norm(image, 2, gamma, beta, eps=0.1), (0, 2, 3, 1)
    left, right = (x + gamma).chunk(2, -1)

    def call(op, inputs, expected, **attributes):
        return Call(f"com.microsoft.{op}", [t.numpy() for t in inputs], attributes, 1, [expected.numpy()])

    groups = {"groups": 2, "epsilon": 0.1}
    calls = [
        call("BiasAdd", [x, gamma, skip], x + gamma + skip),
        call("BiasSplitGelu", [x, gamma], left * functional.gelu(right)),
        call("GemmFastGelu", [x, w, gamma], functional.gelu(x @ w + gamma, approximate="tanh")),
        call("GroupNorm", [image, gamma, beta], normalized, activation=0, channels_last=0, **groups),
        call(
            "GroupNorm",
            [image.permute(channels_last).contiguous(), gamma, beta],
            functional.silu(normalized).permute(channels_last),
            activation=1,
            **groups,
        ),
    ]
    check_calls(calls, dynamic=dynamic)


@both_shapes
def test_packed_attention_equals_the_same_call_unpacked(dynamic):
    qkv = [floats(2, 3, 16, seed=seed) for seed in range(3)]
    heads = [x.reshape(2, 3, 2, 8) for x in qkv]
    bias, zeros = floats(48), np.zeros(48, np.float32)
    calls = []
    for inputs, whole_bias in (
        ([np.stack(heads, 3)], zeros),
        ([np.stack(heads, 3), None, None, bias], bias),
        ([qkv[0], np.stack(heads[1:], 3)], zeros),
    ):
        unpacked = _ms("MultiHeadAttention", [*qkv, whole_bias], num_heads=2)
        calls.append(_ms("MultiHeadAttention", inputs, num_heads=2))
        calls[-1].expected = onnxruntime_outputs(*model_of([unpacked]))
    check_calls(calls, dynamic=dynamic)


@both_shapes
def test_integer_products_and_means_of_onnxruntime(dynamic):
    generator = np.random.default_rng(0)
    a, b = generator.integers(0, 256, (2, 3, 8), np.uint8), generator.integers(-60, 60, (8, 5), np.int8)
    wide = [generator.integers(-9000, 9000, shape, np.int16) for shape in ((3, 8), (8, 5))]
    scale, zero = np.array(0.02, np.float32), np.array(61, np.uint8)
    result = [np.array(0.0071, np.float32), np.array(9, np.uint8)]
    mean = _ms("QLinearReduceMean", [a, scale, zero, *result], axes=[0, 2], keepdims=0)
    mean.expected = [(np.rint((a.mean((0, 2)) - 61) * 0.02 / 0.0071) + 9).clip(0, 255).astype(np.uint8)]
    calls = [
        _ms("MatMulIntegerToFloat", [a, b, scale, abs(floats(5)), zero, b[0] // 8, floats(5, seed=1)]),
        _ms("MatMulInteger16", wide),
        mean,
    ]
    check_calls(calls, dynamic=dynamic)


@both_shapes
def test_attention_ops_of_onnxruntime(dynamic):
    x, k, v = (floats(2, 3, 16, seed=seed) for seed in range(3))
    projection, heads = [floats(16, 48) / 4, floats(48)], {"num_heads": 2}
    past = [floats(2, 2, 2, 8, seed=seed) for seed in range(2)]
    keep, angles = int32s([1, 1, 0, 1, 1], [0, 1, 1, 1, 0]), [floats(9, 4), floats(9, 4, seed=1)]
    calls = [
        _ms("Attention", [x, *projection, int32s(2, 3), None, floats(1, 2, 3, 3)], **heads),
        _ms("Attention", [x, *projection, int32s(3, 2, 1, 0)], qkv_hidden_sizes=[12, 12, 24], **heads),
        _ms("Attention", [x, *projection, keep, np.stack(past)], 2, unidirectional=1, **heads),
        _ms("MultiHeadAttention", [x, k, v, projection[1], keep, None, *past], 3, scale=0.3, **heads),
        _ms("MultiHeadAttention", [x, *past], **heads),
        _ms("MultiHeadAttention", [x, k, v], unidirectional=1, **heads),
        _ms("RotaryEmbedding", [x, ints(2), *angles], interleaved=1),
        _ms(
            "RotaryEmbedding",
            [floats(2, 2, 3, 12), ints([4, 1, 0], [8, 2, 2]), *angles],
            rotary_embedding_dim=8,
            **heads,
        ),
    ]
    check_calls(calls, dynamic=dynamic)


@both_shapes
def test_group_query_attention(dynamic):
    def call(count, past, lengths, *extra, packed=False, **attributes):
        qkv = [floats(2, count, 16 * heads, seed=seed) for seed, heads in enumerate((4, 2, 2))]
        cache = [floats(2, 2, past, 16, seed=seed) if past else None for seed in range(2)]
        qkv = [np.concatenate(qkv, 2), None, None] if packed else qkv
        inputs = [*qkv, *cache, int32s(*lengths) - 1, np.array(max(lengths), np.int32), *extra]
        return _ms("GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **attributes)

    angles = [floats(9, 8), floats(9, 8, seed=1)]
    calls = [
        call(4, 0, [4, 4], *angles, do_rotary=1, local_window_size=2, packed=True),
        call(1, 4, [5, 3], *angles, do_rotary=1, rotary_interleaved=1, softcap=2.0),
        call(1, 6, [4, 2], None, None, None, floats(2, 1, 1, 4), floats(4)),
    ]
    check_calls(calls, dynamic=dynamic)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (_recurrent("RNN", 1, "sideways"), InvalidModel, "unknown direction 'sideways'"),
        (_recurrent("GRU", 3, "forward", activations=["Tanh", "Wavy"]), InvalidModel, "activation 'Wavy'"),
        (Call("Attention", [floats(1, 2, 4)] * 3), InvalidModel, "number of heads"),
        (
            _ms("Attention", [floats(1, 2, 4), floats(4, 12)], num_heads=2, do_rotary=1),
            Unsupported,
            "do_rotary",
        ),
    ],
)
def test_what_cannot_be_lowered_says_why(call, error, words):
    with pytest.raises(error, match=words):
        lower_onnx(model_of([call], opset=23)[0])
