"""JUnit XML. A case passes only if its verdict is `pass`, and fails only if it fails the run. The rest are skipped."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mcproof.display.kinds import is_test
from mcproof.display.terminal import View, escape
from mcproof.engine.results import Check
from mcproof.model.results import XFAIL, Report, Result, Verdict
from mcproof.report.outline import Outline, explanation, fails_the_run, group_of, position_of, title_of

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, view: View) -> str:
    groups: dict[str, list[Result]] = {}
    for result in [*report.results, *_unfinished(report, view)]:
        revision = None if is_test(result) else result.revision
        groups.setdefault(escape(" ".join(filter(None, (group_of(result), revision)))), []).append(result)
    root = Element("testsuites", name="mcproof")
    facts = [("seed", report.seed), ("shard", report.shard), *(("remark", remark) for remark in report.remarks)]
    for name, results in groups.items():
        suite = SubElement(root, "testsuite", name=name)
        properties = SubElement(suite, "properties")
        for key, value in facts:
            if value is not None:
                SubElement(properties, "property", name=key, value=escape(str(value)))
        seen: Counter[str] = Counter()
        for result in results:
            title = _name(result)
            seen[title] += 1
            # Some services keep one case of each name.
            suite.append(_case(result, title if seen[title] == 1 else f"{title} #{seen[title]}", name, view))
        _count(suite, sum(result.seconds or 0 for result in results))
    _count(root, report.seconds)
    indent(root)
    # In ASCII, the text is right whatever encoding stdout has.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _unfinished(report: Report, view: View) -> list[Result]:
    """An extra error for a run that failed with no failing result, so that its results do not read as green."""
    outline, has_a_failure = Outline(report, view), any(fails_the_run(result, view) for result in report.results)
    if not outline.status or (has_a_failure and not report.interrupted):
        return []
    message = ": ".join(filter(None, (outline.outcome, outline.incomplete)))
    return [Check("run.complete", "").result(Verdict.ERROR, message, server="mcproof")]


def _name(result: Result) -> str:
    about = "" if is_test(result) else ", ".join(filter(None, (result.subject, result.cause)))
    return escape(title_of(result) + (f" ({about})" if about else "") + (f" [{result.cell}]" if result.cell else ""))


def _case(result: Result, name: str, group: str, view: View) -> Element:
    case = Element("testcase", name=name, classname=group, time=f"{result.seconds or 0:.3f}")
    if position := position_of(result):
        case.attrib |= {"file": escape(position.file.as_posix()), "line": str(position.line)}
    if result.verdict is Verdict.PASS:
        return case
    message = escape(result.message)
    if fails_the_run(result, view):
        tag = "error" if result.verdict is Verdict.ERROR else "failure"
    else:
        tag = "skipped"
        if result.verdict is not Verdict.SKIP:
            message = f"{'accepted by the baseline' if result.baselined else result.verdict}: {message}"
    kind = XFAIL if XFAIL in result.measures else result.verdict.value
    SubElement(case, tag, message=message, type=kind).text = "\n".join(explanation(result, view))
    return case


def _count(element: Element, seconds: float) -> None:
    element.attrib |= {name: str(sum(1 for _ in element.iter(tag))) for name, tag in _COUNTED.items()}
    element.set("time", f"{seconds:.3f}")
