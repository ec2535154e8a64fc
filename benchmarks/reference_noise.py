"""How far a model's reference moves when each float32 weight moves by one unit in its last place.

Any rounding does as much, so no compiler can be held to less. Tolerances in the models suite rest on this.

python benchmarks/reference_noise.py models/piper-ljspeech [--draws 3]
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto, numpy_helper

from harness.cases import discover
from harness.core.case import Case, Data, Reference, Subject
from harness.core.compare import compare
from harness.core.errors import LoadError, SkipCase, UsageError
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import references
from harness.formats.torch.model import TorchModel

_LEAST_SIZE = 16  # smaller constants are scales, limits and sizes, which have to stay exact


def nudged(array: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    towards = np.where(
        generator.random(array.shape, np.float32) < 0.5, np.float32(-np.inf), np.float32(np.inf)
    )
    return np.where(array == 0, array, np.nextafter(array, towards))


def reference_of(subject: Subject) -> Reference:
    """Of the two that an ONNX model has, onnxruntime."""
    return next(each for each in subject.references if each.name != "onnx.reference")


def disturbed_reference(subject: Subject, generator: np.random.Generator) -> Reference:
    """Changes the subject's weights in place."""
    if isinstance(subject.model, TorchModel):
        for tensor in subject.model.program.parameters():
            if (array := tensor.detach().numpy()).dtype == np.float32:
                array[...] = nudged(array, generator)
        return reference_of(subject)
    if not isinstance(subject.model, OnnxModel) or reference_of(subject).name == "pytorch":
        raise UsageError("name an ONNX file, or a model's export route")
    for weight in subject.model.proto.graph.initializer:
        if weight.data_type == TensorProto.FLOAT and np.prod(weight.dims) >= _LEAST_SIZE:
            array = nudged(numpy_helper.to_array(weight), generator)
            weight.CopyFrom(numpy_helper.from_array(array, weight.name))
    return reference_of(replace(subject, references=references(subject.model)))


def outputs(subject: Subject, reference: Reference) -> list[Sequence[Data]]:
    return [reference.run(data.inputs) for data in subject.data_sets]


def measure(case: Case, draws: int) -> None:
    case = replace(case, tolerance=None)
    subject = case.load()
    expected = outputs(subject, reference_of(subject))
    for draw in range(draws):
        subject = case.load() if draw else subject
        moved = outputs(subject, disturbed_reference(subject, np.random.default_rng(draw)))
        for number, pair in enumerate(zip(moved, expected, strict=True)):
            found = compare(*pair, None)
            verdict = "within the default tolerance" if found.ok else found.message
            print(f"{case.id}, draw {draw}, data set {number}: {found.max_error or 0:.2g}, {verdict}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--draws", type=int, default=3)
    args = parser.parse_args()
    try:
        for selection in discover(args.cases):
            for case in selection.cases:
                measure(case, args.draws)
    except (UsageError, LoadError, SkipCase) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
