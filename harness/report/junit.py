"""Results as JUnit XML, for CI systems. As under pytest, an expected failure counts as skipped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree as ET

from harness.core.results import Outcome, Result
from harness.core.text import printable
from harness.xfail import Verdict
from harness.xfail.expectations import describe_result


def junit_xml(results: Sequence[Result], gaps: Sequence[str] = ()) -> str:
    """The JUnit XML. Each of `gaps` becomes a failed test, so that an incomplete run does not look green."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[f"{result.suite or 'paths'}.{result.config}"].append(result)
    root = ET.Element("testsuites", name="harness")
    for name, group in sorted(groups.items()):
        suite = _element(root, "testsuite", name=name, tests=len(group), errors=0)
        for result in group:
            _add_case(suite, name, result)
        suite.set("failures", str(len(suite.findall("*/failure"))))
        suite.set("skipped", str(len(suite.findall("*/skipped"))))
        suite.set("time", f"{sum(map(_seconds, group)):.3f}")
    if gaps:
        suite = _element(
            root, "testsuite", name="run", tests=len(gaps), errors=0, failures=len(gaps), skipped=0
        )
        for number, gap in enumerate(gaps, 1):
            case = _element(suite, "testcase", classname="run", name=f"is complete ({number})")
            _element(case, "failure", type="incomplete", message=gap)
    ET.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ET.tostring(root, encoding="unicode")}\n'


def _add_case(suite: ET.Element, classname: str, result: Result) -> None:
    case = _element(suite, "testcase", classname=classname, name=result.case, time=f"{_seconds(result):.3f}")
    facts = {
        "outcome": result.outcome,
        "stage": result.stage,
        "max_error": result.max_error,
        "peak_memory": result.peak_memory,
        **{f"{name}_seconds": seconds for name, seconds in result.timings.items()},
    }
    properties = _element(case, "properties")
    for name, value in facts.items():
        if value is not None:
            _element(properties, "property", name=name, value=value)
    if status := _status(result):
        tag, message = status
        detail = _element(case, tag, type=result.verdict or result.outcome, message=message)
        detail.text = printable(
            "\n\n".join(filter(None, (*result.notes, *result.links, result.message, result.reproduce)))
        )


def _status(result: Result) -> tuple[str, str] | None:
    if result.verdict == Verdict.UNEXPECTED_PASS:
        return "failure", f"unexpected pass: listed as {result.expected}"
    if result.outcome.failed and result.verdict in (Verdict.EXPECTED_FAILURE, Verdict.CHANGED_SIGNATURE):
        return "skipped", f"expected failure: {describe_result(result)}"
    if result.outcome.failed:
        return "failure", describe_result(result)
    if result.outcome == Outcome.COMPILED:
        return "skipped", "compiled, but not run"
    return ("skipped", result.message) if result.outcome == Outcome.SKIPPED else None


def _seconds(result: Result) -> float:
    return sum(seconds for name, seconds in result.timings.items() if not name.endswith("inference"))


def _element(parent: ET.Element, tag: str, /, **attributes: object) -> ET.Element:
    return ET.SubElement(parent, tag, {key: printable(str(value)) for key, value in attributes.items()})
