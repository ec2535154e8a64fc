"""A backend and a source for harness. docs/plugins.md shows how to install and run them."""

from dataclasses import dataclass
from pathlib import Path

from harness.plugins import Backend, Case, DataSet, Failure, InMemoryOnnxCase, OnnxModel, Outcome, Source


@dataclass
class TinyNumpy(Backend):
    """An interpreter for a few ONNX ops, in NumPy"""

    def compile(self, model: OnnxModel, folder: Path):
        import numpy as np

        ops = {"Abs": np.abs, "Neg": np.negative, "Sqrt": np.sqrt, "Tanh": np.tanh}
        # The textbook formula, which gives 0 for a very negative x: a fault for the harness to find.
        ops["Softplus"] = lambda x: np.log(1 + np.exp(x))
        graph = model.proto.graph
        for node in graph.node:
            if node.op_type not in ops:
                raise Failure(
                    "no kernel", f"{node.op_type} has no kernel", Outcome.UNSUPPORTED, op=node.op_type
                )

        def run(inputs):
            values = dict(zip(model.input_names, inputs, strict=True))
            for node in graph.node:
                values[node.output[0]] = ops[node.op_type](values[node.input[0]])
            return [values[output.name] for output in graph.output]

        return run


@dataclass
class Keys:
    chains: list[str]  # each is a list of ops with one input, such as "Abs Sqrt"


def op_chains(source: Source) -> list[Case]:
    """A case for each chain. It stores no outputs, so they come from onnxruntime."""
    import numpy as np
    import onnx.parser

    cases = []
    for ops in (chain.split() for chain in source.keys(Keys).chains):
        nodes = " ".join(f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops))
        graph = f"chain (float[8] v0) => (float[8] v{len(ops)}) {{ {nodes} }}"
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 18]> {graph}'
        ).SerializeToString()
        data = DataSet([np.linspace(20, 40, 8, dtype=np.float32)])
        name = f"{source.suite}/{'_'.join(ops)}"
        cases.append(InMemoryOnnxCase(id=name, model=model, data_sets=[data], options=source.options))
    return cases
