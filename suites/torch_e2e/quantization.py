"""Quantisation: the ops of PT2E, fake quantisation, and products with int8, int4 and float8 operands."""

import torch
import torch.ao.quantization.fx._decomposed  # defines the `quantized_decomposed` ops
from torch import nn
from torch.ao.quantization import FusedMovingAvgObsFakeQuantize, MovingAveragePerChannelMinMaxObserver
from torch.nn import functional
from torch.utils._python_dispatch import return_and_correct_aliasing

from harness.cases.torch import case

aten, pt2e = torch.ops.aten, torch.ops.quantized_decomposed
INT8, UINT8, INT4 = (-128, 127, torch.int8), (0, 255, torch.uint8), (-8, 7, torch.int8)


def values(*shape):
    return torch.randn(shape) * 3


def scales(*shape):
    return torch.rand(shape) / 20 + 0.01


def codes(low, high, *shape, dtype=torch.int8):
    return torch.randint(low, high + 1, shape, dtype=dtype)


@case(inputs=lambda: (values(4, 6), scales(1).double(), codes(-9, 9, 1).long()))
def pt2e_per_tensor(x, scale, zero_point):
    limits = torch.tensor(-100), torch.tensor(90), torch.int8
    ties = torch.arange(-6, 6) / 4 + x[0, 0].round()
    plain = pt2e.quantize_per_tensor(x.half(), 0.03, 120, *UINT8)
    given = pt2e.quantize_per_tensor.tensor(x, scale, zero_point, *INT8)
    limited = pt2e.quantize_per_tensor.tensor2(x, scale, zero_point, *limits)
    return (
        *(plain, given, limited),
        pt2e.quantize_per_tensor(ties, 0.5, 1, -(2**15), 2**15 - 1, torch.int16),
        pt2e.dequantize_per_tensor(plain, 0.03, 120, *UINT8, out_dtype=torch.float16),
        pt2e.dequantize_per_tensor.tensor(given, scale, zero_point, *INT8),
        pt2e.dequantize_per_tensor.tensor2(limited, scale, zero_point, *limits),
        pt2e.convert_element_type.no_fuse(given, torch.float32),
    )


@case(inputs=lambda: (values(2, 3, 4), scales(3), codes(-9, 9, 3).long()))
def pt2e_per_channel(x, scale, zero_point):
    quantized = pt2e.quantize_per_channel(x, scale, zero_point, 1, *INT8)
    return (
        quantized,
        pt2e.dequantize_per_channel(quantized, scale, zero_point, 1, *INT8),
        pt2e.dequantize_per_channel(quantized, scale.double(), None, 1, *INT8),
        pt2e.fake_quant_per_channel(x, scale, zero_point, 1, -128, 127),
    )


@case(inputs=lambda: (values(3, 8), scales(3, 2) * 10, codes(-3, 3, 3, 2)))
def pt2e_per_group(x, scale, zero_point):
    quantized = pt2e.quantize_per_channel_group(x, scale, zero_point, *INT4, 4)
    return (
        quantized,
        pt2e.quantize_per_channel_group(x, scale[:, :1], zero_point[:, :1], *INT4, 32),
        pt2e.dequantize_per_channel_group(quantized, scale, zero_point, *INT4, 4, torch.float32),
        pt2e.dequantize_per_channel_group(quantized, scale, None, *INT4, 4, torch.float32),
    )


@case(inputs=lambda: values(2, 3, 8))
def pt2e_chosen_parameters(x):
    chosen = pt2e.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
    by_token = pt2e.choose_qparams_per_token_asymmetric(x, torch.int8)
    quantized = pt2e.quantize_per_token(x, *by_token, *INT8)
    return (
        *(chosen, by_token, quantized),
        pt2e.quantize_per_tensor.tensor(x, *chosen, *INT8),
        pt2e.dequantize_per_token(quantized, *by_token, *INT8, torch.float32),
        pt2e.choose_qparams.tensor(x.abs() / 1e4, 0, 255, 1e-3, torch.uint8),
        pt2e.choose_qparams_symmetric.tensor(x, 0, 255, 1e-7, torch.uint8),
        pt2e.choose_qparams_symmetric.tensor(x, -127, 127, 1e-7, torch.int8),
        pt2e.choose_qparams_per_token(x, torch.int8),
    )


@case(inputs=lambda: (values(2, 3, 4), scales(3), codes(3, 28, 3).int()))
def fake_quantize_forms(x, scale, zero_point):
    return (
        aten.fake_quantize_per_tensor_affine_cachemask(x, 0.1, 9, 0, 31),
        torch.fake_quantize_per_tensor_affine(x.half(), 0.1, 9, 0, 31),
        torch.fake_quantize_per_tensor_affine(x, scale[:1], zero_point[:1], 0, 255),
        aten.fake_quantize_per_channel_affine_cachemask(x, scale, zero_point, 1, 0, 255),
        torch.fake_quantize_per_channel_affine(x, scale, zero_point + 0.3, 1, 0, 255),
    )


@case(inputs=lambda: values(5, 3), optimizer=lambda weights: torch.optim.SGD(weights, lr=0.01))
class LearnedQuantization(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.scale = nn.Parameter(values(5, 3)), nn.Parameter(scales(3) + 0.5)
        self.zero_point = nn.Parameter(torch.tensor([2.2, 7.6, -3.0]))

    def forward(self, x):
        x = x + self.weight
        rows = aten._fake_quantize_learnable_per_channel_affine(x, self.scale, self.zero_point, 1, 0, 15, 0.1)
        whole = aten._fake_quantize_learnable_per_tensor_affine(x, self.scale[:1], self.zero_point[:1], 0, 15)
        return (rows * whole).mean() + torch.fake_quantize_per_tensor_affine(x, 0.5, 4, 0, 15).square().mean()


@case(inputs=lambda: values(4, 3), name="observers", training=True)
@case(inputs=lambda: values(4, 3), name="observers_frozen", init={"frozen": True})
class Observers(nn.Module):
    def __init__(self, frozen=False):
        super().__init__()
        self.whole = FusedMovingAvgObsFakeQuantize(averaging_constant=0.3)
        self.channels = FusedMovingAvgObsFakeQuantize(
            MovingAveragePerChannelMinMaxObserver,
            *(-128, 127),
            dtype=torch.qint8,
            qscheme=torch.per_channel_symmetric,
        )
        self(values(4, 3))
        self.whole.enable_observer(not frozen)
        self.channels.enable_fake_quant(not frozen)

    def forward(self, x):
        return self.whole(x), self.channels(x)


@case(inputs=lambda: (values(3, 32).bfloat16(), codes(-128, 127, 8, 32), scales(8).bfloat16()))
def int8_weights_bfloat16(x, weights, scale):
    return aten._weight_int8pack_mm(x, weights, scale)


# With 80 rows there are whole blocks and a part of one, which PyTorch packs in different ways.
@case(inputs=lambda: (values(3, 64), codes(0, 15, 80, 64, dtype=torch.int32), scales(2, 80, 2)))
def int4_weights(x, weights, parameters):
    packed = aten._convert_weight_to_int4pack_for_cpu(weights, 1)
    return packed, aten._weight_int4pack_mm_for_cpu(x, packed, 32, parameters)


@case(inputs=lambda: (values(3, 64), codes(0, 255, 4, 32, dtype=torch.uint8), scales(4, 2), values(4)))
def int4_weights_dynamic_int8(x, weights, scale, bias):
    by_group = aten._dyn_quant_pack_4bit_weight(weights, scale, bias, 32, 64, 4)
    by_row = aten._dyn_quant_pack_4bit_weight(weights, scale[:, 0], None, 64, 64, 4)
    return aten._dyn_quant_matmul_4bit(x, by_group, 32, 64, 4), aten._dyn_quant_matmul_4bit(
        x, by_row, 64, 64, 4
    )


@case(inputs=lambda: (values(16, 32), values(16, 32), scales(16, 1) * 9, scales(1, 16) * 9, values(16)))
def scaled_mm_forms(a, b, rows, columns, bias):
    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e5m2).T
    whole, by_line = functional.ScalingType.TensorWise, functional.ScalingType.RowWise
    return (
        torch._scaled_mm(a, b, rows, columns, bias, out_dtype=torch.float32),
        torch._scaled_mm(a, b, rows[0], columns[0, 0], bias.bfloat16(), out_dtype=torch.bfloat16),
        torch._scaled_mm(a, b, rows[0], rows[1], scale_result=rows[2], out_dtype=torch.float8_e4m3fn).float(),
        functional.scaled_mm(a, b, rows, by_line, columns, by_line, output_dtype=torch.float32),
        functional.scaled_mm(a, b, rows[0], whole, rows[1], whole, bias=bias, output_dtype=torch.float32),
    )


class Int8Weight(torch.Tensor):
    """A weight as torchao holds one: a tensor subclass around codes and their scales."""

    def __new__(cls, codes, scale):
        return cls._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)

    def __init__(self, codes, scale):
        self.codes, self.scale = codes, scale

    def __tensor_flatten__(self):
        return ["codes", "scale"], None

    @classmethod
    def __tensor_unflatten__(cls, parts, *_):
        return cls(parts["codes"], parts["scale"])

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is functional.linear:
            return aten._weight_int8pack_mm(args[0], args[1].codes, args[1].scale) + args[2]
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if op not in (aten.detach.default, aten.clone.default):
            return NotImplemented
        return return_and_correct_aliasing(op, args, kwargs or {}, cls(op(args[0].codes), op(args[0].scale)))


@case(inputs=lambda: values(3, 16))
class SubclassWeight(nn.Linear):
    def __init__(self):
        super().__init__(16, 8)
        self.weight = nn.Parameter(Int8Weight(codes(-128, 127, 8, 16), scales(8)), requires_grad=False)
