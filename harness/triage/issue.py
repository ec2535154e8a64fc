"""A finding in words: the summary for the terminal, and `issue.md` for a bug tracker."""

from __future__ import annotations

import platform
import re
from pathlib import Path

from harness.core import text
from harness.core.backend import Repro
from harness.core.results import Outcome
from harness.core.specimen import SMALL_CONSTANT
from harness.triage.checks import bug_of
from harness.triage.finding import Finding, Status
from harness.triage.picture import picture
from harness.triage.smallest_ir import size_of

_MAX_OPS = 8
_MAX_MESSAGE_LINES = 20
_MAX_LINE = 1000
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
    if ir := finding.ir:
        size = f"{text.count(ir.original_ops, 'op')} to {size_of(ir.specimen)}"
        facts.append(f"Its IR is reduced from {size}: {_listed(ir.specimen.ops())}.")
    if finding.needs:
        facts.append(f"It does not fail this way without {' or '.join(finding.needs)}.")
    return facts + finding.notes


def issue_text(finding: Finding) -> str:
    parts = [f"# {text.markdown(title(finding))}", text.markdown(" ".join(_facts(finding)))]
    parts += ["## What happens", _block(finding.result.message, _MAX_MESSAGE_LINES)]
    if finding.result.outcome == Outcome.MISMATCH:
        parts.append(f"The expected outputs are those of {text.markdown(_reference(finding))}.")
    if finding.specimen:
        parts += ["## Graph", _block(picture(finding.specimen))]
    parts.append("## To reproduce")
    if ir := finding.ir:
        against = f", against {ir.result.reference}" if ir.result.outcome == Outcome.MISMATCH else ""
        parts += [text.markdown(f"The reduced IR fails in the same way{against}:")]
        parts += [_block(ir.result.message, _MAX_MESSAGE_LINES)]
    parts += _repro_parts(repro := finding.repro)
    parts += [
        _block(command, language="sh") for command in (repro.commands_to_paste, finding.rerun) if command
    ]
    if blame := finding.blame:
        parts += [
            f"## Likely cause: {blame.cause}",
            text.markdown(f"{blame.reason[0].upper()}{blame.reason[1:]}."),
        ]
        parts += [_table(("on", "the same case"), list(blame.evidence.items()))] if blame.evidence else []
    if finding.others:
        rows = [(str(other.bug), _listed(other.ops)) for other in finding.others]
        parts += ["## Other failures met on the way", _table(("failure", "in"), rows)]
    versions = [*finding.toolchain.items(), ("platform", f"{platform.system()} {platform.machine()}")]
    return "\n\n".join([*parts, "## Versions", _table(("package", "version"), versions)]) + "\n"


def _repro_parts(repro: Repro) -> list[str]:
    """The compiler's input is shown whole or not at all, since a part of it would reproduce nothing."""
    whole = repro.listing and not repro.elided
    attached = [*([repro.file] if repro.file and not whole else []), *repro.attachments]
    parts = [f"Attach {', '.join(f'`{name}`' for name in attached)} from this folder."] if attached else []
    if repro.listing:
        caveat = f", only for reading, as it lacks the constants of more than {SMALL_CONSTANT} elements"
        parts.append(f"`{repro.file}`{caveat if repro.elided else ''}:")
        parts.append(_block(repro.listing, language=Path(repro.file).suffix[1:]))
    return parts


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
