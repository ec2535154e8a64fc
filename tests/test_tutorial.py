"""The commands of docs/tutorial.md, as typed there, print what the page shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCKS = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)


def without_floats(text):
    """Their last digits depend on the CPU."""
    return re.sub(r"-?\d+\.\d+", "#", text)


@pytest.mark.skipif(os.name == "nt", reason="the commands are for a POSIX shell")
def test_the_tutorial_works_as_written(tmp_path):
    shutil.copytree(ROOT / "examples/tutorial", tmp_path / "examples/tutorial")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HARNESS_CACHE_DIR": str(tmp_path / "cache")}
    statuses, printed = [], ""
    for language, block in BLOCKS:
        if language == "sh":
            command = re.sub(r"make install.*\n", "", block)
            done = subprocess.run(
                command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            statuses.append(done.returncode)
            printed = done.stdout + done.stderr
        else:
            for line in block.replace("...\n", "").splitlines():
                assert without_floats(line) in without_floats(printed)
    assert statuses == [0, 1, 0, 1, 1]
    assert "onnx.DepthToSpace" in (tmp_path / "bug/issue.md").read_text("utf-8")
