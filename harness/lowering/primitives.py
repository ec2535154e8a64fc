"""What a user's own rules may build on. These names are public; the rest of `core` may change."""

from harness.lowering.core.contraction import einsum, matmul
from harness.lowering.core.creation import arange, constant, full, grid
from harness.lowering.core.dtypes import DType, dtype_named
from harness.lowering.core.elementwise import clip, maximum, minimum, where
from harness.lowering.core.functions import cos, erf, exp, floor, log, power, sigmoid, sin, sqrt, tanh
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.reduction import mean, reduce_max, reduce_min, reduce_sum
from harness.lowering.core.slicing import concat, pad
from harness.lowering.core.softmax import softmax
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse

__all__ = [
    "DType", "Refuse", "Tensor", "arange", "clip", "concat", "constant", "cos", "dtype_named", "einsum",
    "erf", "exp", "floor", "full", "grid", "log", "matmul", "maximum", "mean", "minimum", "pad", "power",
    "reduce_max", "reduce_min", "reduce_sum", "sigmoid", "sin", "softmax", "sqrt", "take", "take_along",
    "tanh", "where",
]  # fmt: skip
