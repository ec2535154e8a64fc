"""The example of docs/custom-ops.md, as typed there."""

import subprocess
import sys
from pathlib import Path

from harness.core.results import read_run

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_op"


def test_a_custom_op_is_unsupported_until_its_rule_is_given(tmp_path):
    subprocess.run([sys.executable, EXAMPLE / "make_case.py", tmp_path / "gated"], check=True)

    def run(out, *options):
        command = ["harness", "run", tmp_path / "gated", "-c", "native-cpu", "--out", tmp_path / out]
        status = subprocess.run([sys.executable, "-m", *command, *options], capture_output=True).returncode
        [result] = read_run(tmp_path / out).results
        return status, result

    status, result = run("without")
    assert (status, result.outcome) == (1, "unsupported") and "com.acme.FusedGate" in result.message
    status, result = run("with", "--rules", EXAMPLE / "rules.py")
    assert (status, result.outcome) == (0, "pass")
