"""The real compiler and runtime, on as few cases as will do."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from troubled_cases import COMPILER_CRASH, LATE_FAILURE, MlirCase

from harness.backends import get_config
from harness.backends.iree.builds import build_identity, installed_program
from harness.backends.iree.compiler import CompileFailure, Program, Step
from harness.backends.mlir.base import Module
from harness.core.backend import BatchFailure
from harness.core.case import DataSet
from harness.core.errors import UsageError
from harness.formats.mlir.convention import PlainTensors
from harness.formats.onnx.handles import InMemoryOnnxCase
from harness.runner import Pool, Settings, Task

UPSTREAM = get_config("upstream-cpu")
GPU_CONFIGS = ["native-cuda", "native-hip", "native-vulkan"]
PAIR = "tensor<2xi32>"
HIGH = np.array([200, 7], np.uint8)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with Pool(Settings(out=tmp_path_factory.mktemp("rún folder"))) as pool:
        yield pool


def onnx_case(name, graph, inputs, expected):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    return InMemoryOnnxCase(id=name, model=model.SerializeToString(), data_sets=[DataSet(inputs, expected)])


def changed(name, **keys):
    config = get_config(name)
    return replace(config, backend=replace(config.backend, **keys))


def reproduce(pool, result):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    return subprocess.run(
        result.reproduce, shell=True, cwd=pool.settings.out, env=environment, capture_output=True, text=True
    )


def test_a_batch_keeps_its_cases_apart_and_a_failure_names_its_pass(pool):
    cases = [
        MlirCase(id="late", text=LATE_FAILURE),
        *(MlirCase(id=f"add {n}", amount=n) for n in range(1, 5)),
    ]
    results = {result.case: result for result in pool.run_all(Task(case, UPSTREAM) for case in cases)}
    late = results.pop("late")
    assert {result.outcome for result in results.values()} == {"pass"}
    assert list(Path(os.environ["HARNESS_CACHE_DIR"]).glob("compiled-*/*.batch"))
    assert (late.outcome, late.stage) == ("error", "compile")
    assert late.message.startswith(f"pass {late.signature.partition(':')[0]} failed")
    assert "math.ipowi" in (pool.settings.out / late.artifacts / "module.mlir").read_text()


def test_a_refusal_or_a_crash_in_a_batch_leaves_the_others_in_it(pool):
    x, words = np.float32([-1, 2]), np.array(["a", "b"], object)
    graph = "g (float[2] x) => (float[2] y) <float k = {{{}}}> {{ y = Mul(x, k) }}"
    strings = "g (string[2] x) => (string[2] y) { y = StringNormalizer(x) }"
    for odd, outcome, others in (
        (
            onnx_case("odd", strings, [words], [words]),
            "error",
            [onnx_case(str(k), graph.format(k), [x], [x * k]) for k in (2, 3, 4)],
        ),
        (
            MlirCase(id="odd", text=COMPILER_CRASH),
            "crash",
            [MlirCase(id=str(n), amount=n) for n in (11, 12, 13)],
        ),
    ):
        batched = len(list(Path(os.environ["HARNESS_CACHE_DIR"]).glob("compiled-*/*.batch")))
        results = {r.case: r.outcome for r in pool.run_all(Task(case, UPSTREAM) for case in (odd, *others))}
        assert results == {"odd": outcome} | {case.id: "pass" for case in others}
        assert len(list(Path(os.environ["HARNESS_CACHE_DIR"]).glob("compiled-*/*.batch"))) >= batched + 2


def joined(tmp_path, **bodies):
    """A batch of text modules, each a function of this name that gives `%y` of `%x`."""
    modules = []
    for name, body in bodies.items():
        path = tmp_path / f"{name}.mlir"
        path.write_text(f"func.func @{name}(%x: {PAIR}) -> {PAIR} {{\n%y = {body}\nreturn %y : {PAIR}\n}}")
        modules.append(Module(path, name, (PAIR,), PlainTensors((PAIR,))))
    backend = UPSTREAM.start()
    return backend, modules, backend.compile_batch(modules, tmp_path)


def test_modules_that_differ_only_in_their_name_are_compiled_once(tmp_path):
    twice, square = (f"arith.{op} %x, %x : {PAIR}" for op in ("addi", "muli"))
    backend, modules, binaries = joined(tmp_path, a=twice, b=square, c=twice)
    assert binaries[0] == binaries[2] != binaries[1]
    outputs = [backend.load(*pair)([np.int32([3, 5])])[0] for pair in zip(binaries, modules, strict=True)]
    assert [y.tolist() for y in outputs] == [[6, 10], [9, 25], [6, 10]]


def test_an_error_blames_the_member_at_its_location_and_those_like_it(tmp_path):
    twice, bad = f"arith.addi %x, %x : {PAIR}", f"builtin.unrealized_conversion_cast to {PAIR}"
    with pytest.raises(BatchFailure) as failure:
        joined(tmp_path, a=twice, b=twice, c=bad, d=bad)
    assert list(failure.value.suspects) == [2, 3]


def test_the_module_is_the_one_that_the_stock_compiler_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path))
    x = np.float32([[1, 2], [3, 4]])
    case = onnx_case("square", "g (float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }", [x], [x @ x])
    config = get_config("native-cpu")
    with Pool() as pool:
        result = pool.run(case, config)
    assert (result.outcome, result.dispatches) == ("pass", 1)
    module = config.start().import_model(case.load().model, tmp_path)
    subprocess.run(
        [installed_program(), module.path, *config.backend.all_flags, "-o", tmp_path / "stock"], check=True
    )
    [ours] = tmp_path.glob("compiled-*/*.vmfb")
    assert ours.read_bytes() == (tmp_path / "stock").read_bytes()
    assert result.module_size == ours.stat().st_size


def test_signs_come_from_the_module_and_stock_tools_show_a_mismatch(pool):
    graph = "g (uint8[2] x) => (uint8[2] y) { y = Identity(x) }"
    assert pool.run(onnx_case("unsigned", graph, [HIGH], [HIGH]), UPSTREAM).outcome == "pass"
    signed = pool.run(onnx_case("signed", graph, [HIGH], [HIGH.view(np.int8)]), UPSTREAM)
    assert signed.signature == "wrong dtype [in Identity]"
    stock = reproduce(pool, pool.run(onnx_case("it's $(wrong)", graph, [HIGH], [HIGH + 1]), UPSTREAM))
    assert stock.returncode != 0
    assert "[FAILED]" in stock.stdout


def test_upstream_refusal_names_the_onnx_op(pool):
    graph = "g (string[2] x) => (string[2] y) { y = StringNormalizer(x) }"
    words = np.array(["a", "b"], object)
    result = pool.run(onnx_case("strings", graph, [words], [words]), UPSTREAM)
    assert result.signature.endswith("failed to legalize onnx.StringNormalizer")
    assert (result.fault.kind, result.fault.ops, result.fault.in_frontend) == (
        "diagnostic",
        ("StringNormalizer",),
        True,
    )


def test_inputs_and_outputs_follow_a_demoting_flag(pool):
    config = changed("native-cpu", flags=("--iree-input-demote-i64-to-i32",))
    x = np.array([-5, 9], np.int64)
    case = onnx_case("demoted", "g (int64[2] x) => (int64[2] y) { y = Neg(x) }", [x], [-x])
    assert pool.run(case, config).outcome == "pass"


def test_without_a_device_a_case_is_compiled_and_never_passes(pool):
    result = pool.run(MlirCase(id="gpu"), changed("native-cuda", device="no-such-driver"))
    assert (result.outcome, result.stage) == ("compiled", "compile")
    assert "no no-such-driver device" in result.message


@pytest.mark.parametrize("name", GPU_CONFIGS)
def test_a_dynamic_softmax_compiles_for_every_gpu(pool, name):
    x = np.zeros((2, 4), np.float32)
    case = onnx_case("rows", "g (float[N, M] x) => (float[N, M] y) { y = Softmax(x) }", [x], [x + 0.25])
    result = pool.run(case, changed(name, device="no-such-driver"))
    assert result.outcome == "compiled", result.message


@pytest.mark.parametrize("name", GPU_CONFIGS)
def test_with_a_device_the_results_come_back_and_are_compared(pool, name):
    """Mesa's software Vulkan driver is enough."""
    x = np.arange(7, dtype=np.float32)
    graph = "g (float[7] x) => (float[7] y) { y = Neg(x) }"
    result = pool.run(onnx_case("negated", graph, [x], [-x]), name)
    if result.outcome == "compiled":
        pytest.skip(result.message)
    assert result.outcome == "pass", result.message
    assert pool.run(onnx_case("wrong", graph, [x], [x]), name).outcome == "mismatch"


def test_a_misspelt_flag_is_a_usage_error(pool):
    with pytest.raises(UsageError, match="iree-opt-levle"):
        pool.run(MlirCase(id="any"), changed("upstream-cpu", flags=("--iree-opt-levle=O3",)))


def test_the_ir_after_each_pass_is_kept_on_request(tmp_path):
    with Pool(Settings(out=tmp_path, dump_ir=True)) as pool:
        result = pool.run(MlirCase(id="fine"), "native-vmvx")
    assert result.outcome == "pass"
    dumps = sorted((tmp_path / result.artifacts / "ir").iterdir())
    assert len(dumps) > 100
    assert {dump.read_text().count("IR Dump After") for dump in dumps} == {1}
    assert f"IR Dump After {dumps[-1].stem.partition('-')[2]}" in dumps[-1].read_text()


def test_rebuilding_the_library_behind_a_wrapper_script_is_a_new_compiler(tmp_path):
    program, library = tmp_path / "tools/iree-compile", tmp_path / "lib/libIREECompiler.so"
    script = tmp_path / "wrapper"
    for file, text in ((program, "main"), (library, "old"), (script, f'#!/bin/sh\nexec {program} "$@"')):
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    before = build_identity(str(script))
    library.write_text("newer")
    assert build_identity(str(script)) != before


def test_an_error_is_found_behind_megabytes_of_ir_dumps(tmp_path):
    log, script = tmp_path / "log", tmp_path / "compiler"
    dump = "// -----// IR Dump After CheckPass Failed: check //----- //\n" + "%0 = some.op\n" * 500_000
    log.write_text(dump + 'error: loc("norm"("Softmax")): too much stack\nerror: a consequence\n')
    script.write_text(f"#!/bin/sh\ncat '{log}' >&2\nexit 1\n")
    script.chmod(0o755)
    with pytest.raises(CompileFailure) as raised:
        Program(str(script), []).compile(Step(tmp_path / "in.mlir", tmp_path / "out.vmfb"))
    assert raised.value.signature == "CheckPass: Softmax: too much stack"
    assert (raised.value.fault.pass_name, raised.value.fault.op, raised.value.fault.node) == (
        "CheckPass",
        "Softmax",
        "norm",
    )
    assert len(raised.value.log) < len(dump)


def test_a_reference_config_gives_the_expected_outputs_and_its_failure_is_at_stage_reference():
    cases = [
        MlirCase(id="wrongly stored", expected=(5,)),
        MlirCase(id="late", text=LATE_FAILURE),
        MlirCase(id="fine"),
    ]
    with Pool(Settings(reference=UPSTREAM)) as pool:
        results = {r.case: r for r in pool.run_all(Task(case, get_config("native-vmvx")) for case in cases)}
    late = results.pop("late")
    assert {(r.outcome, r.reference) for r in results.values()} == {("pass", "upstream-cpu")}
    assert (late.outcome, late.stage) == ("error", "reference")
    assert late.signature.startswith("upstream-cpu: error at compile: ")


@pytest.mark.parametrize(
    ("name", "certain"), [("ConvertTorchToLinalg", True), ("SerializeAllExecutablesPass", False)]
)
def test_a_cached_error_is_believed_only_from_a_pass_that_needs_nothing_of_the_machine(name, certain):
    log = f"module.mlir:1:1: error: it failed\n// -----// IR Dump After {name} Failed //----- //"
    assert get_config("native-cpu").backend.failure_from(log).certain == certain
