"""Runs an exported program op by op with its floats in float64. See `harness.core.rounding`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from harness.core.case import Data
from harness.core.choices import other_choice
from harness.core.dtypes import BY_NAME
from harness.core.rounding import CHOICE, LEVELS, STEPS, UNMARKED, Marks, Rounding, WideOutput, is_inexact
from harness.formats.torch.arrays import dtype_name, laid_out_like, to_array, to_tensor
from harness.formats.torch.eager import seeded
from harness.formats.torch.flatten import flatten

_WIDER = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}
_SUMS = re.compile(
    r"mm$|mv$|matmul|linear$|conv|dot|sum$|mean|avg|var$|std$|norm|linalg|attention|fft|einsum"
)
_CASTS = ("_to_copy", "to", "type_as", "convert_element_type")
_STEPS = ("floor", "ceil", "round", "trunc", "fix")
_QUANTISERS = re.compile(r"^_?(fake_)?quantize")
# Their meaning depends on the type of their operands: on its bits, its limits or its epsilon.
_AS_DECLARED = re.compile(
    r"nan_to_num|nextafter|frexp|pinv|matrix_rank|lstsq|dequantize|choose_qparams|^copy$"
)
_RESIZES = re.compile(r"upsample_(bi|tri)?(linear|cubic|lanczos)")
_SELECTIONS = ("topk", "sort", "argsort", "kthvalue", "mode", "median", "nanmedian")
_INDICES = re.compile(r"arg|topk|sort|nonzero|bucketize|unique|kthvalue")


def _is_narrow(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _WIDER


def _widened(tree: Any) -> Any:
    return pytree.tree_map(lambda x: x.to(_WIDER[x.dtype]) if _is_narrow(x) else x, tree)


def _examples(node: fx.Node) -> list[Any]:
    return pytree.tree_leaves(node.meta.get("val"))


def _as_declared(node: fx.Node, value: Any) -> Any:
    leaves, structure = pytree.tree_flatten(value)
    if len(leaves) != len(examples := _examples(node)):
        return value
    pairs = zip(leaves, examples, strict=True)
    return pytree.tree_unflatten([x.to(e.dtype) if _is_narrow(e) else x for x, e in pairs], structure)


def _changed(tensor: torch.Tensor, change: Callable[[np.ndarray], np.ndarray]) -> torch.Tensor:
    """With the strides that it has, on which later views rely."""
    array = tensor.detach().resolve_conj().resolve_neg().numpy()
    result = change(array)
    return tensor if result is array else torch.empty_like(tensor).copy_(torch.from_numpy(np.asarray(result)))


class WideProgram:
    def __init__(self, program: ExportedProgram) -> None:
        self._program = flatten(program, {})

    def __call__(self, inputs: Sequence[Data], rounding: Rounding) -> list[WideOutput]:
        program, given = self._program, iter(inputs)
        state = {**program.state_dict, **program.constants}
        specs, nodes = program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")
        arguments = [
            laid_out_like(node.meta["val"], to_tensor(np.asarray(next(given))))
            if spec.kind == InputKind.USER_INPUT
            else state[spec.target]
            for spec, node in zip(specs, nodes, strict=True)
        ]
        outputs = program.graph.output_node().args[0]
        walk = _Walk(program.graph_module, rounding, dict(zip(outputs, rounding.actual, strict=False)))
        with seeded(0), torch.no_grad():
            results = walk.run(*arguments)
        return [
            WideOutput(to_array(x), walk.marks_of(node)) for x, node in zip(results, outputs, strict=True)
        ]


class _Walk(fx.Interpreter):
    """Weights are widened at each use, so that only one is held in float64."""

    def __init__(
        self, module: fx.GraphModule, rounding: Rounding, actual: dict[fx.Node, Data], given: Marks = UNMARKED
    ) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._rounding, self._actual, self._given = rounding, actual, given
        self._marks: dict[fx.Node, Marks] = {}
        self._now = given  # the marks of the node in hand

    def marks_of(self, node: fx.Node) -> Marks:
        return self._marks[node]

    def run_node(self, node: fx.Node) -> Any:
        self._now = self._given.union(*(self._marks[source] for source in node.all_input_nodes))
        name = getattr(node.target, "__name__", "").partition(".")[0]
        result = self._call(node, name) if node.op == "call_function" else super().run_node(node)
        integers = any(
            isinstance(x, torch.Tensor) and not (x.is_floating_point() or x.dtype == torch.bool)
            for x in _examples(node)
        )
        self._marks[node] = self._now if integers and not _INDICES.search(name) else self._now - {LEVELS}
        if name.startswith("sym_size"):
            self._marks[node] = Marks()
        return result

    def _call(self, node: fx.Node, name: str) -> Any:
        if name == "_assert_tensor_metadata":
            return None
        if name in ("cond", "while_loop"):
            return self._control(name, *self.fetch_args_kwargs_from_env(node)[0])
        if not isinstance(node.target, torch._ops.OperatorBase):
            return super().run_node(node)
        if name in _SELECTIONS:
            return self._selection(node, name)
        first = next(
            (source for source in node.all_input_nodes if any(map(_is_narrow, _examples(source)))), None
        )
        result: Any = next(iter(_examples(node)), None)
        if _RESIZES.search(name) and "backward" not in name and not result.is_floating_point():
            (image, *rest), keywords = self.fetch_args_kwargs_from_env(node)
            real = node.target(image.double(), *rest, **keywords).numpy()
            self._now |= {STEPS, LEVELS}
            return torch.from_numpy(self._rounding.levels(real, BY_NAME[dtype_name(result.dtype)].numpy))
        if first is None or _AS_DECLARED.search(name) or node.target is torch.ops.aten.view.dtype:
            self._now |= {"float32"} if "dequantize" in name else Marks()
            return self._declared(node)
        if name in _CASTS and first is node.args[0] and result.dtype != torch.bool:
            return self._cast(node, first, result.dtype)
        if name in _STEPS or _QUANTISERS.match(name):
            return self._step(node, first, even=True, divides=name not in _STEPS)
        if not any(map(_is_narrow, _examples(node))):  # a comparison, say
            return self._declared(node)
        return self._wide(node, name)

    def _control(self, name: str, *args: Any) -> Any:
        def call(body: fx.GraphModule, *operands: Any) -> Any:
            walk = _Walk(body, self._rounding, {}, self._now)
            results = walk.run(*operands)
            self._now |= walk.marks_of(body.graph.output_node())
            return results

        if name == "cond":
            condition, if_true, if_false, operands = args
            return call(if_true if condition else if_false, *operands)
        condition, body, carried, constants = args
        while pytree.tree_leaves(call(condition, *carried, *constants))[0]:
            carried = call(body, *carried, *constants)
        return carried

    def _declared(self, node: fx.Node, replaced: dict[fx.Node, Any] | None = None) -> Any:
        """In the program's own types."""
        values = {**{source: self.env[source] for source in node.all_input_nodes}, **(replaced or {})}
        args, keywords = fx.map_arg((node.args, node.kwargs), lambda n: _as_declared(n, values[n]))
        return _widened(node.target(*args, **keywords))

    def _cast(self, node: fx.Node, source: fx.Node, target: torch.dtype) -> Any:
        """A cast to fewer bits is part of the program's meaning, and rounds in the exact run too."""
        own = source.meta["val"].dtype
        if torch.can_cast(own, target) and target.itemsize > 1 and torch.promote_types(own, target) == target:
            return self._wide(node, "")
        before = self._now
        result = self._step(node, source, even=not target.is_floating_point, divides=False)
        if target in _WIDER and is_inexact(before):
            self._now = before | {dtype_name(target)}
        return result

    def _step(self, node: fx.Node, source: fx.Node, *, even: bool, divides: bool) -> Any:
        """A quantiser divides, and so is inexact by itself. The other steps are only if their operand is."""
        plain = self._declared(node)
        if not (divides or is_inexact(self._now)) or source.meta["val"].is_complex():
            return plain
        self._now |= {LEVELS, "float32"}
        if not self._rounding.draw:
            return plain
        nudged = _changed(_widened(self.env[source]), lambda x: self._rounding.nudged(x, even_steps=even))
        result = self._declared(node, {source: nudged})
        before, after = (to_array(pytree.tree_leaves(each)[0]) for each in (plain, result))
        if not np.array_equal(before, after) or not self._now.isdisjoint(("float16", "bfloat16")):
            self._now |= {STEPS}
        return result

    def _wide(self, node: fx.Node, name: str) -> Any:
        def widen(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return _WIDER.get(value, value)
            if isinstance(value, torch.Tensor) and _SUMS.search(name):
                wide = _widened(value)
                return _changed(wide, self._rounding.shaken) if wide.dtype == torch.float64 else wide
            return _widened(value)

        args, keywords = pytree.tree_map(widen, self.fetch_args_kwargs_from_env(node))
        if name in ("rms_norm", "_fused_rms_norm") and (named := self._arguments(node))["eps"] is None:
            own = torch.promote_types(node.args[0].meta["val"].dtype, torch.float32)
            args, keywords = (), pytree.tree_map(widen, named) | {"eps": torch.finfo(own).eps}
        try:
            result = node.target(*args, **keywords)
        except (RuntimeError, TypeError, AssertionError):  # it has no float64 kernel
            return self._declared(node)
        if getattr(node.target, "is_view", False):
            return result
        leaves, structure = pytree.tree_flatten(_widened(result))
        pairs = zip(leaves, _examples(node), strict=True)
        return pytree.tree_unflatten(
            [self._stored(x, e.dtype) if _is_narrow(e) else x for x, e in pairs], structure
        )

    def _stored(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        def rounded(array: np.ndarray) -> np.ndarray:
            array, marks = self._rounding.stored(array, BY_NAME[dtype_name(dtype)].numpy)
            self._now |= marks
            return array

        return _changed(tensor, rounded)

    def _arguments(self, node: fx.Node) -> dict[str, Any]:
        formals, (args, keywords) = node.target._schema.arguments, self.fetch_args_kwargs_from_env(node)
        defaults = {formal.name: formal.default_value for formal in formals}
        return defaults | dict(zip(defaults, args, strict=False)) | dict(keywords)

    def _selection(self, node: fx.Node, name: str) -> Any:
        """Goes on with the compiled model's choice among ties and orders, if its outputs show a right one."""
        result, named = self._declared(node), self._arguments(node)
        x = _widened(_as_declared(node.args[0], named["self"]))
        if "dim" not in named or named.get("stable") or not x.ndim:
            return result
        axis, ordered = named["dim"], named.get("sorted", True)
        if name == "argsort":
            indices, theirs = result, {1: self._actual.get(node)}
        else:
            indices, theirs = result[1], {user.args[1]: self._actual.get(user) for user in node.users}
        own = to_array(indices if indices.ndim == x.ndim else indices.unsqueeze(axis))
        chosen = other_choice(
            to_array(x), axis, own, ordered=ordered, their_values=theirs.get(0), their_indices=theirs.get(1)
        )
        if chosen is not None:
            self._now |= {CHOICE}
        elif (draw := self._rounding.draw) and all(each is None for each in theirs.values()):
            # Nothing shows its choice. What depends on it then differs between draws, as noise does.
            order = torch.from_numpy(np.random.default_rng(draw).permutation(x.shape[axis]))
            shuffled = self._declared(node, {node.args[0]: x.index_select(axis, order)})
            picked = to_array(order[shuffled if name == "argsort" else shuffled[1]]).reshape(own.shape)
            chosen = picked if ordered else np.roll(picked, draw, axis)
        else:
            return result
        at = to_tensor(chosen)
        values, indices = x.gather(axis, at).reshape(indices.shape), at.reshape(indices.shape)
        return indices if name == "argsort" else (values, indices)
