"""The tables of `onnx_contrib` with every size left open. The suite itself runs them with static ones."""

import pytest
from lowering.node_batches import jit_lowered
from lowering.support import onnxruntime_outputs
from onnx_samples import cases

from harness.cases.contrib import source
from harness.core.compare import compare
from harness.core.maps import without_maps
from harness.lowering import lower_onnx


def test_no_two_rows_have_one_name():
    rows = [row for table in source.TABLES.values() for row in table.rows()]
    assert len(rows) == len([case for case in cases("onnx_contrib") if "/folders/" not in case.id]) > 200


@pytest.mark.parametrize("group", source.TABLES)
def test_open_sizes(group):
    found, faults = cases(f"onnx_contrib/{group}"), []
    for case in found:
        subject = case.read()
        model, inputs = subject.model.proto, subject.data_sets[0].inputs
        expected = onnxruntime_outputs(model, inputs)
        for info in model.graph.input:
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
        actual = jit_lowered(lower_onnx(model))(*inputs)
        comparison = compare([*map(without_maps, actual)], [*map(without_maps, expected)], None)
        faults += [] if comparison.ok else [f"{case.id}: {comparison.message}"]
    assert found
    assert not faults, "\n".join(faults)
