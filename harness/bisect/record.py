"""What a bisection leaves in its folder: `bisect.json`, and `bisect.md` to paste into a bug report."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import msgspec

from harness.bisect.hunts import Found
from harness.bisect.trials import Trials, ending
from harness.core import text
from harness.core.files import write_atomically
from harness.core.toolchain import current_toolchain

FORMAT_VERSION = 1
RECORD = "bisect.json"
REPORT = "bisect.md"
_MESSAGE_LINES = 8


def write_record(out: Path, found: Found, trials: Trials, asked: Mapping[str, object]) -> None:
    """Writes a bisection's files in `out`. `asked` holds the keys that say what was searched."""
    failure = trials.failure
    keys = ("outcome", "stage", "signature", "message", "ops", "fault") if failure else ()
    record = {
        "format": FORMAT_VERSION,
        "case": trials.case.id,
        "config": trials.config.name,
        **asked,
        "culprit": found.culprit,
        "checks": trials.checks,
        "summary": found.summary,
        **found.details,
        **{key: getattr(failure, key) for key in keys},
        "commands": found.commands,
        "steps": [asdict(step) for step in trials.steps],
        "toolchain": current_toolchain(),
    }
    write_atomically(out / RECORD, json.dumps(record, indent=2, default=msgspec.to_builtins) + "\n")


def report(found: Found, trials: Trials) -> str:
    """The text of `bisect.md`, which is also printed."""
    failure, versions = trials.failure, current_toolchain()
    title = f"{trials.case.id}: {ending(failure)}" if failure else trials.case.id
    parts = [f"# {text.markdown(title)}", text.markdown(found.summary)]
    if failure:
        parts.append(text.fenced("\n".join(failure.message.splitlines()[:_MESSAGE_LINES])))
    if found.commands:
        parts.append(text.fenced(found.commands, "sh"))
    rows = [(step.tried, step.answer, text.one_line(step.result, 120)) for step in trials.steps]
    table = [("tried", "answer", "result"), ("---",) * 3, *(map(text.markdown, row) for row in rows)]
    parts.append("\n".join(f"| {' | '.join(row)} |" for row in table))
    installed = ", ".join(
        f"{name} {versions[name]}" for name in ("harness", "iree-base-compiler") if name in versions
    )
    flags = trials.config.backend.details().get("flags", "")
    parts += [f"Flags of {text.markdown(trials.config.name)}:", text.fenced(flags)] if flags else []
    machine = f"{platform.system()} {platform.machine()}"
    parts.append(f"{text.count(trials.checks, 'check')} on {machine}. Installed: {installed}.")
    return "\n\n".join(parts) + "\n"
