"""The text that `verify` prints: a line for each probe, and the evidence under each failure."""

from dataclasses import replace

from mcproof.display.groups import evidence_lines
from mcproof.display.terminal import View, escape
from mcproof.features.verify.run import ProbeResult, Verification
from mcproof.model.results import Result, Verdict


def render_verification(verification: Verification, view: View) -> str:
    results, lines = verification.results, []
    for result in results:
        lines.append(f"{view.paint('PASS', 'green') if result.passed else view.paint('FAIL', 'red')}  {result.name}")
        if not result.passed:
            lines += [f"      {line}" for line in view.wrap(escape(result.error), 6)]
            # A server that never started fails every probe in the same way.
            if verification.reached or result is results[0]:
                lines += evidence_lines(_evidence(result), view)
    lines += [view.paint(f"SKIP  {name}: {why}", "dim") for name, why in verification.left_out.items()]
    passed = sum(result.passed for result in results)
    summary = f"Summary: {passed} passed, {len(results) - passed} failed" if results else "No probe ran."
    return "\n".join([*lines, "", summary, ""])


def _evidence(result: ProbeResult) -> Result:
    return replace(
        result.evidence or Result(id=result.name, name=result.name, verdict=Verdict.FAIL, server=""), fix=result.fix
    )
