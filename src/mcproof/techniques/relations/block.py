"""The `metamorphic` block of a suite."""

from mcproof.model.values import JsonObject
from mcproof.model.words import series
from mcproof.techniques.blocks import Bench, Outcome
from mcproof.techniques.relations.checker import Checker
from mcproof.techniques.relations.variants import Unexercised


async def run_block(bench: Bench, settings: JsonObject) -> Outcome:
    outcome, checked = Outcome(), 0
    if bench.tool is None or bench.call is None:
        outcome.undecided.append("metamorphic: the test calls no listed tool")
    else:
        log, ignored = bench.test.case_log("metamorphic", settings), settings.get("ignore", ())
        checker = Checker(bench.client, bench.tool, bench.call, bench.intent, ignored=ignored, log=log)
        for name, own_settings in (item for relation in settings["relations"] for item in relation.items()):
            try:
                trouble = await checker.check(name, own_settings)
            except Unexercised as reason:
                outcome.undecided.append(f"{name} was not put to the test: {reason}")
                continue
            checked += 1
            if trouble is not None:
                outcome.problems.append(trouble._replace(message=f"{name}: {trouble.message}"))
        if checker.left_out:
            outcome.remarks.append(f"left out, as varying by itself: {series(checker.left_out, 20)}")
    outcome.measures["metamorphic"] = {
        "relations_checked": checked,
        "violations": len(outcome.problems),
        "gate_passed": not outcome.problems and not outcome.undecided,
    }
    return outcome
