"""`state.findable` and `state.deleted-is-gone`: reads follow the creation and the deletion of a thing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mcproof.explore.explorer.calls import Abandoned, MadeCall
from mcproof.explore.explorer.expectations import assertion, does_not_show, has_outcome, shows
from mcproof.explore.explorer.graph import aimed_at
from mcproof.explore.explorer.known_values import marks_in
from mcproof.explore.explorer.operations import Operation, PlannedCall, Style
from mcproof.explore.noise import Noise, leaves_of, view_of
from mcproof.explore.state.snapshots import changes, is_by_key
from mcproof.explore.state.trials import Trial, TrialCheck
from mcproof.explore.state.variations import FullWrites, Variations
from mcproof.heuristics import writes
from mcproof.heuristics.parameters import Role, is_a_search, is_a_title, is_prose
from mcproof.heuristics.selectors import SelectorUse, is_a_safeguard, only_steers_the_call, use_of
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.replies import payload
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence
from mcproof.model.values import ABSENT
from mcproof.rules.state import DELETED_IS_GONE, FINDABLE, OTHERS_KEPT, WRITE_APPLIED
from mcproof.schema.build import TOKEN

#: A listing with so many items may be cut at a limit that it does not state.
_FULL_PAGE = 10
_MOST_SEARCHES = 3


def checks_of(variations: Variations, full: FullWrites) -> Iterator[TrialCheck]:
    operation = variations.operation
    if operation.verb is Verb.DELETE and writes.deletes_for_good(operation.name, operation.description):
        yield partial(_deletion, variations, full)
    elif operation.verb in (Verb.ADD, Verb.PUT) and not writes.appends(operation.name):
        yield partial(_listed, variations)
        yield partial(_found, variations)


def _is_of_its_kind(reader: Operation, writer: Operation) -> bool:
    return bool(writer.kind) and reader.kind[-1:] == writer.kind[-1:] and writes.is_about(reader.kind, writer.kind)


async def _listed(variations: Variations, trial: Trial) -> list[Finding]:
    step, findings = variations.write.step.afresh(), []
    reads = trial.reads_for(step, every=True)
    if not any(_is_of_its_kind(r.operation, step.operation) and writes.is_a_listing(r.operation.name) for r in reads):
        return []
    # If nothing is ever stored, no read by a key has worked yet.
    getters = [op for op in trial.graph.readers if op.is_free and _is_of_its_kind(op, step.operation)]
    untried = [PlannedCall(op, (step,)) for op in getters if all(read.operation is not op for read in reads)]
    await trial.run(step, reads=[*reads, *untried])
    call = trial.call
    for planned, before in trial.before.reads.items() if call.worked and call.marks else ():
        lister, after = planned.operation, trial.after.reads[planned]
        if not (_is_of_its_kind(lister, step.operation) and writes.is_a_listing(lister.name) and after.worked):
            continue
        if after.shown & call.marks:
            return [FINDABLE.held]
        if step.operation.verb is Verb.PUT and before.shown & marks_in(call.arguments):
            # It has replaced a thing that was listed already.
            continue
        if before.exchange.result == after.exchange.result or not changes(before, after):
            findings += [_not_listed(trial, after)] if _should_list(trial, after) else []
    return findings[:1]


def _should_list(trial: Trial, listing: MadeCall) -> bool:
    """Whether nothing suggests that the listing is of another folder or scope, or is filtered or paged."""
    call, data = trial.call, payload(listing.exchange.result).value
    if call.has_a_path:
        return False
    for place in trial.graph.explorer.places_of(listing):
        is_a_filter = place.variant.choices is not None or (place.variant.type == "string" and place.variant.defaults)
        is_elsewhere = place.name in call.arguments and place.value != call.arguments[place.name]
        # A range of dates that is left out may well start today.
        is_a_period = place.variant.type == "string" and (
            use_of(place.name, "string", place.variant.format, "", listing.step.operation.name) is SelectorUse.RANGE
        )
        if is_a_filter or is_a_period or is_elsewhere or (place.value is not ABSENT and is_a_search(place.name)):
            return False
    indexes = [step for path in leaves_of(data) for step in path if isinstance(step, int)]
    items = len(data.splitlines()) if isinstance(data, str) else max(indexes, default=-1) + 1
    is_paged = items >= _FULL_PAGE or writes.says_it_is_shortened(compact(data))
    is_a_draft = writes.says_it_is_a_draft(trial.name, f"{call.step.operation.description} {call.exchange.texts}")
    return not (
        is_paged or is_a_draft or trial.is_pending or writes.says_it_filters(listing.step.operation.description)
    )


def _not_listed(trial: Trial, listing: MadeCall) -> Finding:
    call, lister = trial.call, fence(listing.step.operation.name)
    getters = [
        read
        for read in trial.after.reads.values()
        if _is_of_its_kind(read.step.operation, call.step.operation) and is_by_key(read)
        if any(known in call.values for _, known, _ in read.fed)
    ]
    if getters and not any(read.worked for read in getters) and not trial.after.shown & call.marks:
        message = (
            f"it reports success, but neither {lister} nor {fence(getters[0].step.operation.name)} has the new thing"
        )
        finding = WRITE_APPLIED.broken(message, cause="not stored")
    else:
        finding = FINDABLE.broken(f"after it, the reply of {lister} is just what it was before", cause="not listed")
    # A correct listing may show only some fields of the thing.
    return trial.with_repro(finding, listing, shows(*call.marks))


async def _found(variations: Variations, trial: Trial) -> list[Finding]:
    """Search for each mark of a new thing, and for one that was never stored."""
    step, explorer = variations.write.step.afresh(), trial.graph.explorer
    searches = [
        recipe.step
        for reader, recipe in trial.graph.recipes.items()
        if reader.verb is Verb.READ and reader.is_free and writes.is_a_search_tool(reader.name)
        if _is_of_its_kind(reader, step.operation)
        or (
            not reader.kind
            and step.operation.kind[-1:]
            and step.operation.kind[-1] in words_of(reader.description[:200])
        )
    ]
    if not searches:
        return []
    await trial.run(step)
    texts = [given for given in trial.new if given.marks and (is_prose(given.names[-1]) or is_a_title(given.names[-1]))]
    is_a_file = any(known.role is Role.PATH for known in trial.call.values)
    if not (texts and trial.after.shown & trial.call.marks):
        return []
    for search in (replace(search, parents=(trial.call.step,)) for search in searches):
        places = trial.graph.explorer.places_of(await trial.attempt.prepare(search))
        queries = [p for p in places if len(p.path) == 1 and is_a_search(p.name) and p.variant.type == "string"]
        for query in [p for p in queries if writes.takes_plain_words(p.name, p.variant.description)][:1]:
            unused, *reads = [
                await trial.attempt.do(replace(search, extra={query.name: mark}))
                for mark in (explorer.token(), *(min(given.marks) for given in texts[:_MOST_SEARCHES]))
            ]
            if len({TOKEN.sub("", compact(read.exchange.result)) for read in (unused, *reads)}) > 1:
                return [FINDABLE.held] if any(marks_in(r.exchange.result) & trial.call.marks for r in reads) else []
            others = [place for place in places if place.value is not ABSENT and place is not query]
            is_narrowed = any(place.variant.choices or marks_in(place.value) for place in others)
            if unused.exchange.succeeded and not (is_a_file or is_narrowed or trial.is_pending):
                message = (
                    f"{fence(search.operation.name)} gives the same reply for the `{fence(texts[0].label)}` that it "
                    "stored as for text that was never stored"
                )
                differs = assertion("text", {"not": {"exact": "\n".join(reads[0].exchange.texts)}})
                return [trial.with_repro(FINDABLE.broken(message, cause="not found"), reads[0], differs)]
    return []


async def _deletion(variations: Variations, full: FullWrites, trial: Trial) -> list[Finding]:
    """Make two things, and delete the second."""
    step = variations.lean
    for place in variations.places(step):
        if place.variant.type == "boolean" and only_steers_the_call(place.name):
            step = step.choosing((place.path, not is_a_safeguard(place.name)))
    step, kind = await full.afresh(step), variations.operation.kind
    made = [
        each
        for each in step.lineage()[:-1]
        if each.operation.verb in (Verb.ADD, Verb.PUT) and not writes.appends(each.operation.name)
        if not (kind and each.operation.kind) or kind[-1] == each.operation.kind[-1]
    ]
    if not made:
        raise Abandoned("what it deletes is not known")
    other = await trial.attempt.make(made[-1].sibling())
    target, plan = await trial.attempt.make(made[-1]), await trial.attempt.prepare(step)
    keys = [known for _, known, _ in plan.fed if known in target.values and not _was_given(other, known.value)]
    if not keys or any(
        is_prose(name) or is_a_title(name) for name, value in plan.arguments.items() if marks_in(value) & plan.marks
    ):
        raise Abandoned("it is not aimed at what was made")
    reads = [
        replace(read, style=read.style & ~Style.FULL)
        for read in trial.reads_for(step)
        if not writes.may_show_the_deleted(f"{read.operation.name} {read.choices}")
    ]
    of_the_other = [aimed_at(read, other.step) for read in reads]
    was_shown = (await trial.look(of_the_other)).showing(other.marks)
    await trial.run(step, reads=reads)
    if not trial.call.worked or trial.is_pending:
        return []
    findings = [await _is_gone(trial, target)] if trial.before.shown & target.marks else []
    if was_shown:
        now = await trial.look([read.step for read in was_shown])
        if now.shown & other.marks:
            return [*findings, OTHERS_KEPT.held]
        read = now.reads[was_shown[0].step]
        message = f"after it, {fence(read.step.operation.name)} no longer shows a thing that it was not asked to delete"
        finding = OTHERS_KEPT.broken(message, cause="another deleted")
        findings.append(trial.with_repro(finding, read, shows(min(was_shown[0].shown & other.marks))))
    return findings


def _was_given(call: MadeCall, key: str | int) -> bool:
    """A short id is often among the random digits of a mark, which does not count."""
    arguments = compact(call.arguments)
    return str(key) in (arguments if marks_in(key) else TOKEN.sub("", arguments))


async def _is_gone(trial: Trial, target: MadeCall) -> Finding:
    for planned, before in trial.before.reads.items():
        after = trial.after.reads[planned]
        if not (marks := before.shown & after.shown & target.marks):
            continue
        again = (await trial.look([planned])).reads[planned]
        noise = Noise([view_of(after.exchange), view_of(again.exchange)])
        # Any change at all, such as a new `deleted_at`, may be a soft deletion.
        if not noise.difference(view_of(before.exchange), view_of(after.exchange)):
            message = f"it reports success, but {fence(planned.operation.name)} shows the thing just as before"
            return trial.with_repro(
                DELETED_IS_GONE.broken(message), after, has_outcome("success", "refused"), does_not_show(min(marks))
            )
    return DELETED_IS_GONE.held
