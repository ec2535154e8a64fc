"""`torch.compile(model, backend="harness")`: forward and backward graphs through our lowering.

A graph that cannot be lowered raises. Nothing falls back to eager.
"""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node

from harness.backends.config import get_config
from harness.core.backend import Function
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.failure import Failure
from harness.core.schema import check_keys
from harness.formats.torch.arrays import laid_out_like, to_array, to_tensor
from harness.formats.torch.export import export
from harness.formats.torch.model import TorchModel


def backend(
    graph: GraphModule, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options`: `config`, a config's name (`native-cpu`), and `rules`, a list of rule files or modules."""
    options = dict(options or {})
    check_keys(options, ("config", "rules"), "torch.compile options")
    rules = options.get("rules", ())
    config = get_config(options.get("config", "native-cpu"))
    config = config.with_rules(map(str, [rules] if isinstance(rules, str | Path) else rules))
    if TorchModel.format not in config.backend.takes:
        raise UsageError(f"{config.name} takes no PyTorch programs")
    if problem := config.missing() or config.backend.cannot_run():
        raise UsageError(f"{config.name}: {problem}")

    def compiler(functional: GraphModule, _examples: Sequence[Any]) -> _CompiledGraph:
        return _CompiledGraph(functional, config)

    return aot_autograd(fw_compiler=compiler, bw_compiler=compiler)(graph, example_inputs)


class _CompiledGraph:
    """A functional ATen graph. It is compiled when called, once for each set of sizes and strides."""

    def __init__(self, graph: GraphModule, config: Config) -> None:
        self._boxed_call = True  # AOTAutograd then passes the arguments as one list
        self._graph, self._config = graph, config
        self._executables: dict[tuple[Any, ...], _Executable] = {}

    def __call__(self, args: list[Any]) -> list[Any]:
        key = tuple((x.dtype, x.shape, x.stride()) if isinstance(x, torch.Tensor) else x for x in args)
        if key not in self._executables:
            self._executables[key] = _Executable(self._graph, args, self._config)
        return self._executables[key](args)


class _Executable:
    def __init__(self, graph: GraphModule, args: Sequence[Any], config: Config) -> None:
        if any(isinstance(arg, torch.Tensor) and arg.device.type != "cpu" for arg in args):
            raise UsageError("the harness backend takes tensors on the CPU; a config chooses the device")
        program = export(graph, (tuple(args), {}))
        program.example_inputs = None
        results = program.graph.output_node().args[0]
        self._examples = [value.meta["val"] if isinstance(value, Node) else value for value in results]
        folder = Path(tempfile.mkdtemp(prefix="harness-"))
        self._loaded: list[Function] = []
        weakref.finalize(self, _release, self._loaded, folder)
        try:
            backend = config.start()
            imported = backend.import_model(TorchModel(program), folder)
            self._loaded.append(backend.load(backend.compile(imported, folder), imported))
        except Failure as failure:
            raise RuntimeError(f"{config.name} cannot compile this graph: {failure.message}") from None

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        inputs = [to_array(arg) for arg in args if isinstance(arg, torch.Tensor)]
        outputs = iter(self._loaded[0](inputs))
        return [None if example is None else _like(example, next(outputs)) for example in self._examples]


def _release(loaded: list[Function], folder: Path) -> None:
    """Frees a loaded module and its folder.

    Also runs at exit: Dynamo's caches are never freed, and IREE reports what they hold as leaks.
    """
    loaded.clear()
    shutil.rmtree(folder, ignore_errors=True)


def _like(example: Any, array: Any) -> Any:
    """Converts a result to the tensor or number that eager gives, with the strides that Dynamo traced."""
    if not isinstance(example, torch.Tensor):
        return array.item()
    return laid_out_like(example, to_tensor(array))
