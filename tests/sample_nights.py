"""Five nights of sharded runs, with one case for each thing that can happen."""

import json

from sample_runs import result, write_run

NIGHTS = [f"2026-03-0{day}" for day in range(1, 6)]
RELEASES = ["3.12.0", "3.12.0", "3.13.0", "3.13.0", "3.14.0"]
# A letter a night: pass, error, crash, timeout, mismatch, or not there. Shard 2 is missing on the fourth.
STORIES = {
    "steady": (1, "ppppp"),
    "known": (2, "mmmmm"),
    "breaks_on_third": (1, "ppeee"),
    "breaks_last": (1, "ppppc"),
    "breaks_last_too": (1, "ppppc"),
    "breaks_unseen": (2, "pppee"),
    "fixed": (1, "eeeep"),
    "changes": (1, "peeec"),
    "flaky": (1, "ptptp"),
    "removed": (1, "eeee-"),
    "removed_beside_the_gap": (1, "ppp--"),
    "steady_in_the_gap": (2, "ppppp"),
    "added": (2, "----e"),
}
_FAILURES = {
    "e": ("error", "compile", "failed to legalize"),
    "c": ("crash", "run", "SIGFPE"),
    "t": ("timeout", "compile", "no answer"),
    "m": ("mismatch", "compare", "values"),
}
NOTE, LINK = "The stored output is wrong.", "https://example.org/issues/1"


def _result(name, letter, night):
    fields = {"ops": ["Add"], "opsets": {"": 14}, "rerun": f"harness run ops/{name} -c native-cpu --seed=3"}
    if letter == "p":
        timings = {"compile": 2.0 + night, "inference": 0.004}
        sizes = {"peak_memory": 2**28, "module_size": 10240, "dispatches": 7 + night}
        return result(name, verdict="ok", timings=timings, **sizes, **fields)
    if name == "known":
        return result(
            name, *_FAILURES[letter], verdict="expected-failure", notes=[NOTE], links=[LINK], **fields
        )
    return result(name, *_FAILURES[letter], verdict="new-failure", **fields)


def write_nights(folder, nights=5):
    for night in range(nights):
        for shard in (1,) if night == 3 else (2, 1):
            results = [
                _result(name, story[night], night)
                for name, (own, story) in STORIES.items()
                if own == shard and story[night] != "-"
            ]
            toolchain = {"iree-base-compiler": RELEASES[night], "onnx": "1.24.0"}
            run = folder / NIGHTS[night] / f"shard-{shard}"
            write_run(run, results, night + 1, shard=f"{shard}/2", toolchain=toolchain)
    return folder


def write_triage_index(run, signature, ops):
    (run / "triage" / "1").mkdir(parents=True)
    (run / "triage" / "1" / "issue.md").write_text("the issue")
    group = {"outcome": "error", "stage": "compile", "signature": signature, "folder": "triage/1", "ops": ops}
    (run / "triage" / "index.json").write_text(json.dumps({"format": 1, "groups": [group]}))
