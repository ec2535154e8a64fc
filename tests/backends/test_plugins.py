"""Plug-ins as a stranger installs them: the example package, a format, and broken ones."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.core.results import read_run

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture
def harness(tmp_path):
    """Runs a command with the packages in `site`."""

    def run(*words, status=0):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "harness", *words]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def outcomes(folder):
    return {result.case.rpartition("/")[2]: result.outcome for result in read_run(folder).results}


def test_the_example_is_short_and_unknown_to_the_harness():
    files = [*EXAMPLE.glob("*.py"), *EXAMPLE.glob("*.toml"), EXAMPLE / "chains/suite.toml"]
    assert sum(len(file.read_text().splitlines()) for file in files) < 100
    assert not [file for file in (ROOT / "harness").rglob("*.py") if b"example_plugin" in file.read_bytes()]


def test_the_example_works_with_every_command(harness, tmp_path):
    shutil.copytree(EXAMPLE, "plugin")
    install = [
        "install",
        "-q",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target=site",
        "./plugin",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    run = ["run", "plugin/chains", "-n", "1", "--timeout", "600", "--out", "run"]
    harness(*run, status=1)
    assert outcomes("run") == {
        "Neg_Tanh": "pass",
        "Abs_Sqrt_Neg": "pass",
        "Abs_Neg_Softplus_Sqrt": "mismatch",
        "Neg_Erf": "unsupported",
    }
    harness("triage", "run", "--blame-on", "none", "--timeout", "600")
    found = [json.loads(file.read_text()) for file in tmp_path.glob("run/triage/*/triage.json")]
    assert sorted(each["ops"] for each in found) == [["Erf"], ["Softplus"]]
    harness("xfail", "update", "run")
    assert "Neg_Erf" in (tmp_path / "plugin/chains/xfail/chains/tiny-numpy.toml").read_text()
    harness(*run)
    harness("report", "run", "--out", "report")
    assert "tiny-numpy" in (tmp_path / "report/index.html").read_text()


SUMS = """
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.plugins import Backend, Case, DataSet, Format, Model, Subject


@dataclass
class Sum(Model):
    format = "sum"
    terms: list

    def save(self, folder, data_sets):
        folder.mkdir(exist_ok=True)
        (folder / "model.sum").write_text(f"{'+'.join(map(str, self.terms))}={data_sets[0].expected[0]}")


@dataclass(frozen=True, kw_only=True)
class SumCase(Case):
    path: Path

    def load(self):
        terms, total = self.path.read_text().split("=")
        return Subject(Sum([int(term) for term in terms.split("+")]), [DataSet([], [np.array(int(total))])])


class SumFormat(Format):
    suffixes = (".sum",)

    def cases(self, path, id, options):
        return [SumCase(id=id, path=path)]


@dataclass
class Adder(Backend):
    takes = ("sum",)

    def compile(self, model, folder):
        return lambda inputs: [np.array(sum(model.terms))]


@dataclass
class FailsToSetUp(Adder):
    def __post_init__(self):
        raise OSError("no licence")
"""
ENTRY_POINTS = """
[harness.formats]
sum = sums:SumFormat
lost-format = absent:Format

[harness.backends]
adder = sums:Adder
lost = absent:Backend
exits = exits:Backend
no-class = sums:np
no-licence = sums:FailsToSetUp

[harness.sources]
lost-source = absent:source
"""
BROKEN = {
    "lost": "No module named 'absent'",
    "exits": "SystemExit: no device",
    "no-class": "no subclass",
    "no-licence": "OSError: no licence",
}


@pytest.fixture
def site(tmp_path):
    info = tmp_path / "site/sums-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: sums\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "site/sums.py").write_text(SUMS)
    (tmp_path / "site/exits.py").write_text("raise SystemExit('no device')")
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/right.sum").write_text("1+2=3")
    (tmp_path / "cases/wrong.sum").write_text("2+2=5")


def test_a_format_runs_beside_broken_plug_ins(harness, site):
    said = harness("run", "cases", "-c", "adder", "-c", "onnxruntime", "-n", "1", "--out", "run", status=1)
    assert said.count("warning: the plug-in 'lost-format'") == 1
    assert {(result.config, result.case, result.outcome) for result in read_run("run").results} == {
        ("adder", "cases/right", "pass"),
        ("adder", "cases/wrong", "mismatch"),
        ("onnxruntime", "cases/right", "skipped"),
        ("onnxruntime", "cases/wrong", "skipped"),
    }


def test_a_broken_backend_says_why_when_it_is_asked_for(harness, site):
    assert BROKEN["no-licence"] in harness("run", "cases", "-c", "no-licence", status=2)


def test_the_doctor_names_each_broken_plug_in(site, tmp_path):
    code = "from harness.cli.checkup import *\nfor each in check_plugins(): print(each.subject, each.text)"
    lines = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path / "site", text=True
    ).splitlines()
    found = dict(line.split(" ", 1) for line in lines)
    assert found.keys() == {*BROKEN, "lost-format", "lost-source"}
    assert all(cause in found[name] for name, cause in BROKEN.items())
