"""The com.microsoft ops that onnxruntime cannot run on a CPU, against what their schemas say they stand for.

The others are in the `onnx_contrib` suite.
"""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from lowering.node_batches import Call, check_calls, int32s, model_of
from lowering.support import floats, ints, onnxruntime_outputs

from harness.core.case import Tolerance
from harness.lowering import Unsupported, lower_onnx

both_shapes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def _ms(op, inputs, *expected, **attributes):
    return Call(f"com.microsoft.{op}", inputs, attributes, len(expected) or 1, [*map(np.array, expected)])


def _run(op, inputs, outputs=1, **attributes):
    return onnxruntime_outputs(*model_of([Call(op, inputs, attributes, outputs)]))


def _last(x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


@both_shapes
def test_ops_of_diffusion_models(dynamic):
    x, w, bias, extra = floats(2, 4, 4, 3), floats(4, 4, 3, 2), floats(4), floats(2, 4, 2, 2)
    [y], skip = _run("Conv", [x, w, bias]), floats(2, 4)
    total = x + (skip + bias)[..., None, None]
    [normalized] = _run("GroupNormalization", [total, bias, bias], num_groups=2)
    a, b = floats(3, 4), floats(2, 4)
    calls = [
        _ms("NhwcConv", [_last(x), _last(w), bias], _last(y)),
        _ms("NhwcFusedConv", [_last(x), w, bias, _last(extra)], _last(y + extra).clip(0), activation="Relu"),
        _ms(
            "SkipGroupNorm",
            [_last(x), bias, bias, skip, bias],
            _last(normalized),
            _last(total),
            groups=2,
            activation=0,
        ),
        _ms(
            "FusedMatMulActivation",
            [a, b],
            *_run("Softmax", [a @ b.T], axis=0),
            transB=1,
            activation="Softmax",
            activation_axis=0,
        ),
    ]
    check_calls(calls, dynamic=dynamic)


def test_position_biases_and_embeddings():
    pytest.importorskip("transformers")
    import torch
    from transformers.models.t5.modeling_t5 import T5Attention

    table, distance, calls = floats(2, 8), torch.arange(30) - torch.arange(30)[:, None], []
    for both in (0, 1):
        buckets = T5Attention._relative_position_bucket(distance, both, 8, 21).numpy()
        inputs = [table.reshape(8, 2), ints(30), ints(30)]
        calls.append(
            _ms(
                "RelativePositionBias",
                inputs,
                table[None, :, buckets],
                max_distance=21,
                is_bidirectional=both,
            )
        )
    q, shift, given, w, b, gain = (
        floats(*s) for s in ((2, 3, 8), (8,), (1, 2, 3, 3), (4, 6), (6,), (1, 2, 1, 1))
    )
    gates = _sigmoid(((q + shift).reshape(2, 3, 2, 4).swapaxes(1, 2) @ w + b).reshape(2, 2, 3, 2, 3).sum(4))
    expected = (gates[..., :1] * (gates[..., 1:] * gain - 1) + 2) * given
    calls.append(_ms("GatedRelativePositionBias", [q, shift, given, w, b, gain], expected, num_heads=2))
    parts = [floats(2, 2, 3, 8, seed=n) for n in range(4)]
    turned = [parts[n] * np.cos(q[:, None]) + parts[n + 1] * np.sin(q[:, None]) for n in (0, 2)]
    check_calls([*calls, _ms("GemmaRotaryEmbedding", [q, *parts], *turned)])


def test_gates_that_are_not_interleaved():
    x, logits, gate, up, down = (
        floats(3, 4),
        floats(3, 2),
        floats(2, 5, 4),
        floats(2, 5, 4, seed=1),
        floats(2, 4, 5),
    )
    options = {"k": 2, "activation_type": "swiglu"}
    by_turns = np.stack([gate, up], 2).reshape(2, 10, 4)
    expected = _run("com.microsoft.MoE", [x, logits, by_turns, None, down], swiglu_fusion=1, **options)
    first = x[:, :2].clip(max=0.5)
    calls = [
        _ms(
            "MoE",
            [x, logits, np.concatenate([gate, up], 1), None, down],
            *expected,
            swiglu_fusion=2,
            **options,
        ),
        _ms("MoE", [x, logits, gate, None, down, None, up], *expected, **options),
        _ms("MoE", [x, logits, gate, None, down, None, up], *expected, k=2, activation_type="silu"),
        _ms(
            "SwiGLU",
            [x],
            first * _sigmoid(first) * (x[:, 2:].clip(-0.5, 0.5) + 1),
            limit=0.5,
            activation_beta=1.0,
        ),
    ]
    check_calls(calls)


def test_weights_of_small_floats():
    fp8, fp4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
    a, steps = floats(3, 32, dtype=np.float16), abs(floats(5, 2))
    wide, narrow, half = floats(5, 32).astype(fp8), (3 * floats(5, 32)).astype(fp4), np.array(0.5, np.float32)
    nibbles = narrow.view(np.uint8)

    def product(x, w, scales):
        return (x.astype(np.float32) @ (w.astype(np.float32) * scales.repeat(16, 1)).T).astype(np.float16)

    rounded = (a / half).astype(fp8).astype(np.float32) * half
    packed = [a, nibbles[:, ::2] | nibbles[:, 1::2] << 4, steps.astype(fp8).view(np.uint8), half]
    calls = [
        _ms(
            "MatMulBlockQuantizedFp8Weight",
            [a, wide, steps, half],
            product(rounded, wide, steps),
            block_size=16,
        ),
        _ms(
            "MatMulBlockQuantizedFp4Weight",
            packed,
            product(a, narrow, steps.astype(fp8).astype(np.float32) * half),
        ),
    ]
    check_calls(calls, tolerance=Tolerance(2e-3, 5e-3))  # the ops round each weight to float16 first


@both_shapes
def test_attention_in_a_shared_buffer(dynamic):
    x, layer, past = floats(2, 2, 8), [floats(8, 24), floats(24), None], floats(2, 2, 2, 6, 4)
    options = {"num_heads": 2, "unidirectional": 1}
    y, present = _run("com.microsoft.Attention", [x, *layer, past[:, :, :, :3].copy()], 2, **options)
    present = np.concatenate([present, past[:, :, :, 5:]], 3)
    call = _ms(
        "Attention", [x, *layer, past, None, int32s(3)], y, present, past_present_share_buffer=1, **options
    )
    check_calls([call], dynamic=dynamic)


@pytest.mark.parametrize(("steps", "total"), [(40, 40), (1, 37)], ids=["prompt", "step"])
def test_sparse_attention(steps, total):
    """onnxruntime runs it only if the caches that go in are bound to those that come out."""
    starts, columns = int32s([0, 1, 3, 5], [0, 1, 2, 4]), int32s([0, 0, 1, 1, 2], [0, 1, 0, 2, -1])
    qkv = [floats(1, steps, 64), floats(1, steps, 32), floats(1, steps, 32, seed=1)]
    caches, angles = [floats(1, 2, 48, 16, seed=n) for n in range(2)], floats(48, 8)
    inputs = [
        *qkv,
        *caches,
        starts,
        columns,
        np.array(total, np.int32),
        int32s(total),
        np.cos(angles),
        np.sin(angles),
    ]
    options = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, "do_rotary": 1}
    call = Call("com.microsoft.SparseAttention", inputs, options, 3)
    model, _ = model_of([call])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding, values = (
        session.io_binding(),
        [onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for x in inputs],
    )
    for info, value in zip(model.graph.input, values, strict=True):
        binding.bind_ortvalue_input(info.name, value)
    binding.bind_output("y0_0")
    for n in (1, 2):
        binding.bind_ortvalue_output(f"y0_{n}", values[2 + n])
    session.run_with_iobinding(binding)
    call.expected = binding.copy_outputs_to_cpu()
    check_calls([call], dynamic=True)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (Call("com.microsoft.nchwc.ReorderInput", [floats(1, 8, 2, 2)]), "ORT_ENABLE_EXTENDED"),
        (_ms("FusedGemm", [floats(2, 2)] * 2, activation="Exp"), "activation 'Exp'"),
        (_ms("FusedConv", [floats(1, 1, 2)] * 2, stride=2), "attribute 'stride'"),
    ],
)
def test_refusals(call, reason):
    with pytest.raises(Unsupported, match=reason):
        lower_onnx(model_of([call])[0])
