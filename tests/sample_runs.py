"""Results and runs made up for the tests of what reads them."""

from harness.core.results import Outcome, Result, Run, RunInfo, RunWriter, Stage

CONFIGS = {
    "native-cpu": {"frontend": "native", "target": "cpu"},
    "native-vmvx": {"frontend": "native", "target": "vmvx"},
    "upstream-cpu": {"frontend": "upstream", "target": "cpu"},
}
_USUAL_STAGES = {"pass": "compare", "mismatch": "compare", "unsupported": "import", "skipped": "load"}


def result(name, outcome="pass", stage=None, signature="", *, config="native-cpu", suite="ops", **fields):
    stage = Stage(stage or _USUAL_STAGES.get(outcome, "compile"))
    case = f"{suite}/{name}" if suite else name
    return Result(case, config, Outcome(outcome), stage, suite=suite, signature=signature, **fields)


def info(day=1, **fields):
    defaults = {
        "toolchain": {"onnx": "1.24.0"},
        "architecture": "x86_64",
        "configs": CONFIGS,
        "finished": True,
    }
    return RunInfo(started=f"2026-03-{day:02}T02:00:00+00:00", **defaults | fields)


def write_run(folder, results, day=1, **fields):
    run = Run(folder, info(day, **fields), list(results))
    finished = run.info.finished
    with RunWriter(folder, run.info) as writer:
        for item in run.results:
            writer.write(item)
        if finished:
            writer.finish()
    return run
