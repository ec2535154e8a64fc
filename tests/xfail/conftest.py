import argparse
import textwrap

import pytest
from sample_runs import write_run

from harness.cli import xfail
from harness.xfail import Expectations


class Lists:
    """A folder of lists, with the list of suite `ops` on `native-cpu` at hand."""

    def __init__(self, root):
        self.run = root / "run"
        self.folder = root / "xfail"
        self.path = self.folder / "ops" / "native-cpu.toml"

    def write(self, text):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(textwrap.dedent(text).lstrip(), encoding="utf-8")

    def read(self):
        return self.path.read_text(encoding="utf-8")

    def judge(self, result, architecture="x86_64"):
        return Expectations(self.folder, architecture=architecture).judge(result)

    def update(self, results, *options, **info):
        write_run(self.run, results, **{"xfail_dirs": {"ops": str(self.folder)}} | info)
        parser = argparse.ArgumentParser()
        xfail.add_arguments(parser)
        return xfail.main(parser.parse_args(["update", str(self.run), *options]))


@pytest.fixture
def lists(tmp_path):
    return Lists(tmp_path)
