import json
import subprocess
import sys

import pytest

from harness.cases import CaseOptions, discover
from harness.cases.torch import catalogue
from harness.core.errors import LoadError, UsageError

ENTRIES = {"float32": {"add": ["7", "10", "2"], "gcd": []}, "int64": {"add": ["1", "0"], "gcd": ["4", "3"]}}


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """A suite on a catalogue that is already in the cache."""
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    for dtype, entries in ENTRIES.items():
        catalogue.store().write(f"opinfo.{dtype}", json.dumps(entries).encode())
    (tmp_path / "suite.toml").write_text(
        'name = "s"\n[[source]]\nkind = "files"\n'
        '[[source]]\nkind = "torch-database"\ndatabase = "opinfo"\nsamples = { float32 = 2, int64 = 1 }\n'
    )
    return tmp_path


def ids(target, **settings):
    return [case.id for case in discover([str(target)], CaseOptions(settings=settings))[0].cases]


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({}, "add.float32.7 add.float32.10 add.int64.1 gcd.int64.4"),
        ({"dtypes": "float32", "samples": "all"}, "add.float32.2 add.float32.7 add.float32.10"),
        ({"dtypes": "int64", "route": "onnx"}, "via_onnx/add.int64.1 via_onnx/gcd.int64.4"),
    ],
)
def test_settings_choose_the_samples(suite, settings, names):
    assert ids(suite, **settings) == [f"s/opinfo/{name}" for name in names.split()]


@pytest.mark.parametrize("setting", ["samples=0", "dtypes=flaot32", "route=tf", "sampels=all"])
def test_bad_settings_are_refused(suite, setting):
    key, value = setting.split("=")
    with pytest.raises(UsageError, match=f"--set {key}"):
        ids(suite, **{key: value})


def test_listing_neither_imports_torch_nor_runs_the_files(suite, case_file):
    case_file("raise SystemExit(3)\n@case(1)\ndef f(x): ...")
    code = "import sys, harness.cases as c; found = c.discover(sys.argv[1:])[0].cases; "
    code += "print(len(found), 'torch' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, str(suite)], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["5", "False"]


def test_a_damaged_catalogue_is_surveyed_again(suite, monkeypatch):
    surveyed = []

    def survey(module, keys, what):
        surveyed.extend(keys)
        catalogue.store().write("opinfo.int64", b"{}")

    monkeypatch.setattr("harness.core.store._run_module", survey)
    (catalogue.store().folder / "opinfo.int64").write_text('{"add": ["1"')
    catalogue.catalogue("opinfo", ["float32", "int64"])
    assert surveyed == ["opinfo.int64"]


def test_cases_are_found_under_any_import(case_file):
    path = case_file("""
        import harness.cases.torch as h
        from harness.cases.torch import case as example

        @example(1, name="one")
        @h.case(2, name="two")
        def f(x): ...

        @case(1)
        class Third: ...

        @other.case(1)
        def not_a_case(x): ...
        """)
    assert ids(path) == ["mine/one", "mine/two", "mine/Third"]
    assert ids(f"{path}::two") == ["mine/two"]
    with pytest.raises(UsageError, match="has no case 'third'"):
        ids(f"{path}::third")


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("def f(:", "mine.py:4: "),
        ("@case\ndef f(x): ...", "needs example inputs"),
        ("@case(1)\n@case(2)\ndef f(x): ...", "two cases are called 'f'"),
        ("@case(1, name=str(1))\ndef f(x): ...", "string literal"),
        ("for i in (1, 2):\n  @case(i)\n  def f(x): ...", "top level"),
    ],
)
def test_a_broken_file_is_one_failing_case_among_the_others(case_file, tmp_path, body, problem):
    case_file(body)
    case_file("@case(1)\ndef g(x): ...", name="other")
    case_file("helper = 1", name="helper")
    broken, other = discover([str(tmp_path)])[0].cases
    assert other.id.endswith("other/g")
    with pytest.raises(LoadError, match=problem):
        broken.load()
