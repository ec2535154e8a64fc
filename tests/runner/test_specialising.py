"""A model whose ranks depend on its inputs' shapes is compiled for each of them, and marked."""

import numpy as np
from onnx import parser

from harness.cli import main
from harness.core.case import DataSet
from harness.core.results import read_run
from harness.formats.onnx.folders import write_case_folder

SQUEEZE = '<ir_version: 10, opset_import: ["": 17]> g (float[N,2] x) => (float[] y) { y = Squeeze(x) }'


def test_only_data_sets_that_need_it_are_specialised_and_each_is_checked(tmp_path):
    one, three = np.float32([[1, 2]]), np.float32([[1, 2], [3, 4], [5, 6]])
    cases = {
        "general": [DataSet([three], [three]), DataSet([three[:2]], [three[:2]])],
        "special": [DataSet([three], [three]), DataSet([one], [one[0]])],
        "wrong": [DataSet([one], [one[0]]), DataSet([three], [-three])],
    }
    for name, data_sets in cases.items():
        write_case_folder(tmp_path / "cases" / name, parser.parse_model(SQUEEZE), data_sets)
    main(["run", str(tmp_path / "cases"), "-c", "native-vmvx", "-n", "1", "-o", str(tmp_path / "run")])
    found = {
        r.case.rpartition("/")[2]: (r.outcome, r.specialised) for r in read_run(tmp_path / "run").results
    }
    assert found == {"general": ("pass", False), "special": ("pass", True), "wrong": ("mismatch", True)}
