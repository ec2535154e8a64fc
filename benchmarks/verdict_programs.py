"""Small seeded networks in 16 bits or quantised, each with a switch that plants a fault in one op.

A program's last input is the fault's size: one op's result `y` becomes `y + y * size`. So one compiled module
gives both the right outputs and wrong ones of any size.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

from harness.core.case import Case, DataSet, Subject
from harness.core.dtypes import BY_NAME
from harness.formats.onnx.handles import InMemoryOnnxCase
from harness.formats.torch.arrays import to_tensor
from harness.formats.torch.eager import Eager
from harness.formats.torch.export import Function, export
from harness.formats.torch.subject import torch_subject

KINDS = (
    ("onnx", "float16"),
    ("torch", "float16"),
    ("torch", "bfloat16"),
    ("onnx", "bfloat16"),
    ("onnx", "dynamic int8"),
    ("onnx", "static int8"),
    ("torch", "static int8"),
    ("onnx", "float32"),
)
_STEP = 0.031  # of the static quantisers


class _Builder(ABC):
    """The same network in either format. Each `op` is a place where the fault may be."""

    def __init__(self, program: Program, fault: Any, place: int) -> None:
        self.precision, self.dtype, self.fault, self.place = program.precision, program.dtype, fault, place
        self.random, self.count = np.random.default_rng(program.seed), 0

    @abstractmethod
    def apply(self, name: str, *operands: Any) -> Any: ...

    def op(self, name: str, *operands: Any) -> Any:
        y, self.count = self.apply(name, *operands), self.count + 1
        return self.apply("Add", y, self.apply("Mul", y, self.fault)) if self.count == self.place else y

    def weight(self, *shape: int, scale: float) -> np.ndarray:
        return (self.random.standard_normal(shape) * scale).astype(self.dtype)

    def linear(self, x: Any, inner: int, outer: int) -> Any:
        if self.precision == "static int8":
            x = self.apply("Quantised", x)
        product = "Int8MatMul" if self.precision == "dynamic int8" else "MatMul"
        return self.op(product, x, self.weight(inner, outer, scale=inner**-0.5))

    def network(self, x: Any, width: int) -> Any:
        for block in self.random.choice(["mlp", "gated", "attention", "plain"], self.random.integers(1, 4)):
            activation = str(self.random.choice(["Relu", "Tanh", "Gelu", "Sigmoid"]))
            if block == "plain":
                x = self.op(activation, self.linear(x, width, width))
                continue
            normal = self.apply("LayerNormalization", x, self.weight(width, scale=0.2) + self.dtype.type(1))
            if block == "attention":
                keys = self.apply("Transpose", self.linear(normal, width, width))
                scores = self.apply("Mul", self.apply("MatMul", normal, keys), np.array(0.25, self.dtype))
                y = self.op("MatMul", self.apply("Softmax", scores), normal)
            else:
                y = self.op(activation, self.linear(normal, width, 2 * width))
                y = self.op("Mul", y, self.linear(normal, width, 2 * width)) if block == "gated" else y
                y = self.linear(y, 2 * width, width)
            x = self.apply("Add", x, y)
        x = self.linear(x, width, 12)
        return self.apply("Softmax", x) if self.random.random() < 0.25 else x


class _OnnxBuilder(_Builder):
    def __init__(self, program: Program, place: int) -> None:
        super().__init__(program, "fault", place)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Any:
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                self.weights.append(numpy_helper.from_array(np.asarray(operand), f"w{len(self.weights)}"))
            inputs.append(operand if isinstance(operand, str) else self.weights[-1].name)
        names = [f"v{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    def apply(self, name: str, *operands: Any) -> Any:
        if name == "Quantised":
            grid = np.float32(_STEP), np.int8(0)
            return self.node("DequantizeLinear", self.node("QuantizeLinear", *operands, *grid), *grid)
        if name != "Int8MatMul":
            return self.node(name, *operands)
        x, weight = operands
        step = np.abs(weight).max() / np.float32(127)
        levels, scale, zero = self.node("DynamicQuantizeLinear", x, outputs=3)
        product = self.node("MatMulInteger", levels, np.rint(weight / step).astype(np.int8), zero)
        return self.node(
            "Mul", self.node("Cast", product, to=TensorProto.FLOAT), self.node("Mul", scale, step)
        )


class _TorchBuilder(_Builder):
    def apply(self, name: str, *operands: Any) -> Any:
        x, *rest = (to_tensor(each) if isinstance(each, np.ndarray) else each for each in operands)
        special = {
            "Quantised": lambda: torch.fake_quantize_per_tensor_affine(x, _STEP, 0, -128, 127),
            "LayerNormalization": lambda: functional.layer_norm(x, x.shape[-1:], *rest),
            "Transpose": lambda: x.T,
            "Softmax": lambda: x.softmax(-1),
            "Gelu": lambda: functional.gelu(x),
        }
        return special[name]() if name in special else getattr(torch, name.lower())(x, *rest)


@dataclass(frozen=True, kw_only=True)
class Program(Case):
    format: str
    precision: str
    seed: int

    @property
    def dtype(self) -> np.dtype:
        return BY_NAME.get(self.precision, BY_NAME["float32"]).numpy

    def load(self) -> Subject:
        """Its one data set has no fault."""
        random = np.random.default_rng([self.seed, 1])
        rows, width = int(random.choice([4, 16, 64])), int(random.choice([16, 32, 64]))
        inputs = [random.standard_normal((rows, width)).astype(self.dtype), np.zeros(1, self.dtype)]
        (counter := _OnnxBuilder(self, 0)).network("x", width)
        place = int(random.integers(counter.count)) + 1
        if self.format == "torch":
            module = Function(lambda x, fault: _TorchBuilder(self, fault, place).network(x, width))
            example = tuple(map(to_tensor, inputs)), {}
            program = export(module, example)
            return torch_subject(program, Eager(module, example, program), inputs, ())
        builder, code = _OnnxBuilder(self, place), helper.np_dtype_to_tensor_dtype(self.dtype)
        shapes = {"x": (rows, width), "fault": (1,), builder.network("x", width): (rows, 12)}
        *given, result = (helper.make_tensor_value_info(name, code, shape) for name, shape in shapes.items())
        graph = helper.make_graph(builder.nodes, "network", given, [result], builder.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return InMemoryOnnxCase(
            id=self.id, model=model.SerializeToString(), data_sets=[DataSet(inputs)]
        ).load()


def programs(count: int, first_seed: int = 0) -> list[Program]:
    kinds = (KINDS[number % len(KINDS)] for number in range(count))
    return [
        Program(id=f"{format} {precision} {seed}", format=format, precision=precision, seed=seed)
        for seed, (format, precision) in enumerate(kinds, first_seed)
    ]
