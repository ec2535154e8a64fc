"""Models in fewer bits, made by the tools that people use for it: torchao, and onnxruntime's own."""

from __future__ import annotations

import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.errors import SkipCase
from harness.core.text import one_line

if TYPE_CHECKING:
    from harness.formats.onnx.model import OnnxModel

BITS = {"int8": 8, "int4": 4}
_GROUP = 32  # weights that share a scale; torchao's int8 has one for each row
_NO_WEIGHTS = "the model has no matrix of weights that can be quantised"


def with_linear_layers(model: Any) -> None:
    """GPT-2's `Conv1D` is a transposed `Linear`, which both quantisers would pass over."""
    import torch
    from transformers.pytorch_utils import Conv1D

    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv1D):
            linear = torch.nn.Linear(layer.nx, layer.nf, device="meta")
            linear.weight = torch.nn.Parameter(layer.weight.T.contiguous(), requires_grad=False)
            linear.bias = layer.bias
            model.set_submodule(name, linear)


def quantise_torch(model: Any, precision: str) -> None:
    """The weights of its linear layers. Activations stay as they are."""
    if find_spec("torchao") is None:
        raise SkipCase("torchao is not installed: run pip install '.[models]' in a clone")
    import torch
    from torchao import quantization

    if precision == "int8":
        group, config = 1, quantization.Int8WeightOnlyConfig(set_inductor_config=False)
    else:
        group, config = _GROUP, quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(_GROUP))

    def fits(layer: Any, _name: str = "") -> bool:
        return type(layer) is torch.nn.Linear and layer.in_features % group == 0

    if not any(map(fits, model.modules())):
        raise SkipCase(_NO_WEIGHTS)
    quantization.quantize_(model, config, fits)


def onnx_in(model: OnnxModel, precision: str) -> OnnxModel:
    """In float16 throughout, or with the weights of its `MatMul`s quantised. It must fit one protobuf."""
    import onnx

    from harness.formats.onnx import graphs
    from harness.formats.onnx.model import OnnxModel
    from harness.formats.onnx.reading import read_model

    def products(proto: onnx.ModelProto) -> int:
        return sum(node.op_type == "MatMul" for node in graphs.all_nodes(proto))

    try:
        if precision in BITS:
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            tool = MatMulNBitsQuantizer(model.whole(), BITS[precision], _GROUP, is_symmetric=True)
            tool.process()
            proto = tool.model.model
        else:
            from onnxruntime.transformers.float16 import convert_float_to_float16

            proto = convert_float_to_float16(model.whole())
        with tempfile.TemporaryDirectory() as folder:  # reading sorts the nodes that the tools have added
            onnx.save(proto, Path(folder, "model.onnx"))
            proto = read_model(Path(folder, "model.onnx"))
    except MemoryError:
        raise
    except Exception as error:
        cause = one_line(f"{type(error).__name__}: {error}", 300)
        raise SkipCase(f"onnxruntime cannot convert it to {precision}: {cause}") from error
    if precision in BITS and products(proto) == products(model.proto):
        raise SkipCase(_NO_WEIGHTS)
    return OnnxModel(proto)
