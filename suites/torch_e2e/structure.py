"""Arguments and results that are not plain tensors of one type."""

import torch

from harness.cases.torch import case


@case({"a": torch.randn(2, 3), "b": [torch.randn(3), torch.randn(2, 1)]}, kwargs={"scale": torch.tensor(1.5)})
def nested_inputs_and_outputs(items, *, scale):
    first, second = items["b"]
    return {"sum": items["a"] + first, "rest": (None, [second * scale, items["a"].max(1)])}


@case(torch.randn(3))
def python_numbers_as_outputs(x):
    return x + 1, 7, 2.5, True


@case(torch.randn(2, 3))
def repeated_and_unchanged_outputs(x):
    y = x.sin()
    return y, x, y


@case(torch.randint(-9, 9, (2, 3), dtype=torch.int32), torch.randn(3).half(), torch.tensor(2.0).double())
def type_promotion(integers, halves, scalar):
    return integers + halves, halves * scalar, integers / 2, integers * 1.5, (integers > 0) + integers


@case(torch.randn(2, 3))
def bool_constants(x):
    keep = torch.tensor([True, False, True])
    return torch.where(keep, x, 0), (x > 0) & keep | False, torch.full((2,), True)


@case(torch.randn(3, 4, dtype=torch.complex64), torch.randn(4, 2, dtype=torch.complex64))
def complex_arithmetic(a, b):
    product = a.conj() @ b
    return product / (2 + 1j), product.abs(), torch.view_as_real(a.exp())
