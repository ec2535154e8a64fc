"""PyTorch's symbolic numbers as ours: integers and truth values become a `Dim`, floats a 0-d tensor."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from harness.lowering.core import dims, functions
from harness.lowering.core.builder import current
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import maximum, minimum, where
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _float(x: Any) -> Tensor:
    return as_tensor(x, float64)


def _either(on_dims: Callable[..., Any], on_floats: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if all(isinstance(x, int | dims.Sym) for x in operands):
            return functools.reduce(on_dims, operands)
        return functools.reduce(on_floats, map(_float, operands))

    return apply


def _relation(on_dims: Callable[[Dim, Dim], Dim], on_floats: Callable[..., Tensor]) -> Callable[..., Any]:
    return _either(on_dims, lambda a, b: on_floats(a, b).item())


def _to_int(rounding: Callable[[Tensor], Tensor]) -> Callable[[Any], Dim]:
    return lambda x: rounding(_float(x)).item()


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and exponent >= 0 and not isinstance(base, Tensor):
        return dims.product([base] * exponent)
    return functions.power(_float(base), _float(exponent))


def _piecewise(*pieces: tuple[Any, Dim]) -> Any:
    *others, (result, _) = pieces
    for value, condition in reversed(others):
        result = _either(functools.partial(dims.select, condition), functools.partial(where, condition))(
            value, result
        )
    return result


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": _either(operator.add, operator.add),
    "Mul": _either(operator.mul, operator.mul),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), _either(operator.floordiv, operator.floordiv)),
    **dict.fromkeys(("Mod", "PythonMod"), _either(operator.mod, operator.mod)),
    **dict.fromkeys(("Pow", "FloatPow"), _power),
    "PowByNatural": lambda a, b: _power(a, b) if isinstance(b, int) else functions.power(a, b).item(),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), lambda a, b: _float(a) / _float(b)),
    "Max": _either(dims.smax, maximum),
    "Min": _either(dims.smin, minimum),
    "Abs": abs,
    "Equality": _relation(dims.equal, operator.eq),
    "Unequality": _relation(lambda a, b: 1 - dims.equal(a, b), operator.ne),
    "StrictLessThan": _relation(dims.less, operator.lt),
    "StrictGreaterThan": _relation(lambda a, b: dims.less(b, a), operator.gt),
    "LessThan": _relation(lambda a, b: 1 - dims.less(b, a), operator.le),
    "GreaterThan": _relation(lambda a, b: 1 - dims.less(a, b), operator.ge),
    "And": _either(dims.smin, minimum),
    "Or": _either(dims.smax, maximum),
    "Not": lambda a: 1 - a,
    "Identity": lambda a: a,
    "ExprCondPair": lambda value, condition: (value, condition),
    "Piecewise": _piecewise,
    "Where": lambda condition, a, b: _piecewise((a, condition), (b, 1)),
    "ToFloat": _float,
    "TruncToFloat": lambda x: functions.trunc(_float(x)),
    "TruncToInt": _to_int(functions.trunc),
    "RoundToInt": _to_int(functions.round_even),
    **dict.fromkeys(("FloorToInt", "floor"), _to_int(functions.floor)),
    **dict.fromkeys(("CeilToInt", "ceiling"), _to_int(functions.ceil)),
    "BitwiseFn_bitwise_and": lambda a, b: (as_tensor(a) & b).item(),
    "BitwiseFn_bitwise_or": lambda a, b: (as_tensor(a) | b).item(),
    "BitwiseFn_bitwise_xor": lambda a, b: (as_tensor(a) ^ b).item(),
}


class Symbols:
    """The symbols of one lowering, in a shape environment of their own: the program's is left untouched."""

    def __init__(self) -> None:
        self.environment = ShapeEnv(duck_shape=False)
        self._values: dict[sympy.Symbol, Any] = {}
        self._renamed: dict[sympy.Symbol, Any] = {}
        self._sizes: dict[Dim, torch.SymInt] = {}
        self._guards = 0

    def renamed(self, number: Any) -> Any:
        """A number of the program's shape environment, in ours."""
        if not isinstance(number, SYMBOLIC):
            return number
        expression = number.node.expr
        for symbol in expression.free_symbols - self._renamed.keys():
            self._renamed[symbol] = self._twin(symbol, number.node.shape_env)
        return sympy_interp(PythonReferenceAnalysis, self._renamed, expression)

    def _twin(self, symbol: sympy.Symbol, origin: ShapeEnv) -> Any:
        if not symbol.is_integer:
            return self.environment.create_unbacked_symfloat()
        hint, span = origin.backed_var_to_val.get(symbol), origin.var_to_range[symbol]
        if hint is None or hint < 2 or span.lower < 0:
            number = self.environment.create_unbacked_symint()
            self.environment.constrain_symbol_range(number.node.expr, span.lower, span.upper)
            return number
        twin = self.environment.create_symbol(int(hint), ConstantSource(str(symbol)), DimDynamic.DYNAMIC)
        return self.environment.create_symintnode(twin, hint=int(hint))

    def require_range(self, symbol: sympy.Symbol, low: Any, high: Any) -> None:
        """The graph holds only for the range that it was exported with. Sizes 0 and 1 are let through."""
        if symbol in self._renamed and self.knows(self._renamed[symbol]) and symbol.is_integer:
            value, message = (
                self.ours(self._renamed[symbol]),
                f"a size is outside the exported range of {symbol}",
            )
            if isinstance(low, sympy.Integer) and low > 2:
                current().require(value >= int(low), message)
            if isinstance(high, sympy.Integer) and high < dims.SIZE[1]:
                current().require(value <= int(high), message)

    def knows(self, number: Any) -> bool:
        return not isinstance(number, SYMBOLIC) or number.node.expr.free_symbols <= self._values.keys()

    def bind(self, number: Any, value: Any) -> None:
        """Learns the new symbol in `number`, if it has one, from the value that `number` has."""
        if self.knows(number):
            return
        expression = number.node.expr
        unknown = expression.free_symbols - self._values.keys()
        symbol = next(iter(unknown))
        if expression == symbol or isinstance(number, torch.SymBool):  # a new truth value is `symbol == 1`
            self._values[symbol] = value
        elif len(unknown) == 1:
            offset, term = expression.as_independent(symbol, as_Add=True)
            factor = term / symbol
            if not factor.has(symbol):
                self._values[symbol] = (value - self._evaluate(offset)) // self._evaluate(factor)

    def ours(self, number: Any) -> Any:
        return self._evaluate(number.node.expr) if isinstance(number, SYMBOLIC) else number

    def size(self, dim: Dim) -> int | torch.SymInt:
        """A size of ours, for PyTorch."""
        if isinstance(dim, int):
            return dim
        if dim not in self._sizes:
            self._sizes[dim] = self.integer(dim)
            torch._check(self._sizes[dim] >= 0)
        return self._sizes[dim]

    def note_size(self, number: Any, dim: Dim) -> None:
        if isinstance(number, torch.SymInt):
            self._sizes.setdefault(dim, number)

    def integer(self, value: Dim) -> torch.SymInt:
        number = self.environment.create_unbacked_symint()
        self.bind(number, value)
        return number

    def take_guards(self) -> list[sympy.Expr]:
        """What PyTorch's code has assumed about sizes since the last call.

        That a slice is shorter than its whole, and so not contiguous, decides strides and never values.
        """
        guards = self.environment.guards[self._guards :]
        self._guards += len(guards)
        return [guard.expr for guard in guards if "check_contiguous_sizes_strides" not in str(guard.sloc)]

    def require_guards(self) -> None:
        for guard in self.take_guards():
            current().require(self._evaluate(guard), f"a decomposition holds only for sizes with {guard}")

    def _evaluate(self, expression: Any) -> Any:
        if expression.is_Symbol:
            if expression not in self._values:
                raise Refuse("a symbolic size cannot be worked out from the sizes of the inputs")
            return self._values[expression]
        if expression.is_Integer or expression in (sympy.true, sympy.false):
            return int(expression) if expression.is_Integer else int(bool(expression))
        if getattr(expression, "is_Number", False):
            return float(expression)
        name, operands = type(expression).__name__, list(map(self._evaluate, expression.args))
        if name in _OPERATIONS:
            return _OPERATIONS[name](*operands)
        if function := getattr(functions, name.removeprefix("OpaqueUnaryFn_"), None):
            return function(*map(_float, operands))
        raise Refuse(f"{name} of a symbolic number is not supported")
