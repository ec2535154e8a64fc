"""A finding in words: the summary for the terminal, and `issue.md` for a bug tracker."""

from __future__ import annotations

import platform
import re
from pathlib import Path

import numpy as np

from harness.core import text
from harness.core.results import Outcome, current_toolchain
from harness.core.specimen import SMALL_CONSTANT
from harness.triage.checks import bug_of
from harness.triage.finding import Finding, Status
from harness.triage.picture import picture

_MAX_OPS = 8
_MAX_MESSAGE_LINES = 20
_MAX_MLIR_LINES = 150
_MAX_LINE = 1000
_MAX_INLINE = 64  # elements
_DATA_FILE = re.compile(r"(--\w+=(?:\d+x)*(i1|i8|i16|i32|i64|f16|f32|f64)=)@(\w+\.bin)")
_STOPS = {
    Status.OUT_OF_BUDGET: "The budget ran out",
    Status.INTERRUPTED: "Triage was interrupted",
    Status.ABORTED: "Triage met an error of its own",
}


def summary(finding: Finding) -> str:
    if finding.status == Status.PASSES:
        compiled = finding.result.outcome == Outcome.COMPILED
        verb = f"compiles, and is not run ({finding.result.message})," if compiled else "passes"
        runs = text.count(finding.checks, "run")
        return text.printable(f"{finding.case} {verb} on {finding.config} in {runs}: nothing to reduce.")
    lines = [title(finding), *_facts(finding)]
    if finding.specimen:
        lines += ["", picture(finding.specimen)]
    lines += ["", *finding.result.message.splitlines()[:1]]
    if blame := finding.blame:
        lines += ["", f"Likely cause: {blame.cause}; {blame.reason}"]
        lines += [f"  {name}: {seen}" for name, seen in blame.evidence.items()]
    if finding.others:
        lines += ["", "Other failures, not followed:"]
        lines += [f"  {other.bug} (in {_listed(other.ops)})" for other in finding.others]
    return text.printable("\n".join(lines))


def title(finding: Finding) -> str:
    return f"{_listed(finding.ops) or finding.case} on {finding.config}: {bug_of(finding.result)}"


def _listed(ops: list[str]) -> str:
    return ", ".join(ops[:_MAX_OPS]) + (f" and {len(ops) - _MAX_OPS} more" if len(ops) > _MAX_OPS else "")


def _facts(finding: Finding) -> list[str]:
    facts = [f"{_STOPS[finding.status]}; this is the smallest so far."] if finding.status in _STOPS else []
    effort = f"{text.count(finding.checks, 'check')}, {text.duration(finding.seconds)}"
    if finding.specimen and finding.status != Status.UNREDUCED:
        size = f"{text.count(finding.original_nodes or 0, 'node')} to {len(finding.specimen.graph)}"
        minimal = "Minimal: no single node can go." if finding.minimal else "Not known to be minimal."
        facts.append(f"Reduced from {size} ({effort}). {minimal}")
    else:
        facts.append(f"Not reduced ({effort}).")
    if finding.needs:
        facts.append(f"It does not fail this way without {' or '.join(finding.needs)}.")
    return facts + finding.notes


def issue_text(finding: Finding, repro: Path) -> str:
    parts = [f"# {text.markdown(title(finding))}", text.markdown(" ".join(_facts(finding)))]
    parts += ["## What happens", _block(finding.result.message, _MAX_MESSAGE_LINES)]
    if finding.result.outcome == Outcome.MISMATCH:
        parts.append(f"The expected outputs are those of {text.markdown(_reference(finding))}.")
    if finding.specimen:
        parts += ["## Graph", _block(picture(finding.specimen))]
    parts.append("## To reproduce")
    if repro.exists() and (module := _elided(repro)):
        parts.append(f"`{repro.name}`, shown without constants of more than {SMALL_CONSTANT} elements:")
        parts.append(_block(module, _MAX_MLIR_LINES, "mlir"))
    stock = _DATA_FILE.sub(lambda match: _inlined(match, repro.parent), finding.commands)
    parts += [_block(command, language="sh") for command in (stock, finding.rerun) if command]
    if blame := finding.blame:
        parts += [
            f"## Likely cause: {blame.cause}",
            text.markdown(f"{blame.reason[0].upper()}{blame.reason[1:]}."),
        ]
        parts += [_table(("on", "the same case"), list(blame.evidence.items()))] if blame.evidence else []
    if finding.others:
        rows = [(str(other.bug), _listed(other.ops)) for other in finding.others]
        parts += ["## Other failures met on the way", _table(("failure", "in"), rows)]
    versions = [*current_toolchain().items(), ("platform", f"{platform.system()} {platform.machine()}")]
    return "\n\n".join([*parts, "## Versions", _table(("package", "version"), versions)]) + "\n"


def _inlined(argument: re.Match[str], folder: Path) -> str:
    """A small tensor's values in place of its file, so that the report needs no attachments."""
    flag, element, file = argument.groups()
    values = np.fromfile(folder / file, f"{element[0]}{max(int(element[1:]) // 8, 1)}")
    if values.size > _MAX_INLINE or not np.isfinite(values).all():
        return argument[0]
    return flag + ",".join(map(str, values))


def _reference(finding: Finding) -> str:
    return (finding.specimen and finding.specimen.reference()) or finding.result.reference


def _table(head: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [head, ("---", "---"), *((text.markdown(left), text.markdown(right)) for left, right in rows)]
    return "\n".join(f"| {left} | {right} |" for left, right in lines)


def _block(content: str, limit: int | None = None, language: str = "text") -> str:
    """Its fence is longer than any run of backticks inside."""
    lines = text.printable(content).strip("\n").splitlines()
    if limit is not None:
        cut = [line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]} ..." for line in lines[:limit]]
        lines = cut + ([f"... {text.count(len(lines) - limit, 'more line')}"] if len(lines) > limit else [])
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return "\n".join([f"{fence}{language}", *lines, fence])


def _elided(repro: Path) -> str:
    """Without locations either, which hold the user's paths."""
    from iree.compiler import ir

    from harness.formats.mlir import mlir_files

    try:
        module = mlir_files.parse(repro)
    except ir.MLIRError:  # of a dialect that only the config's own compiler has
        return repro.read_text(encoding="utf-8")
    if not len(module.body.operations):
        return ""
    limits = {"large_elements_limit": SMALL_CONSTANT, "large_resource_limit": 16 * SMALL_CONSTANT}
    return str(module.operation.get_asm(**limits))
