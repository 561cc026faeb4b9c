"""A code or a short word counts where it stands as a word, and not as a part of another."""

import pytest

from mcproof.heuristics import error_text, languages, objections, paging, parameters, refusals, sql, upstream, writes


def counts_another_unit(description):
    return paging.paging_role("limit", "integer", description) is None


def states_a_bound(text):
    return list(refusals.numbers_in(text))


def states_the_first_page(text):
    return paging.first_position(text) is not None


def allows_a_missing_target(text):
    return writes.allows_a_missing_target("update", text)


def deletes_softly(text):
    return not writes.deletes_for_good("delete", text)


#: A reader, a text that it must recognise, and one that has the same letters inside another word.
CASES = [
    (error_text.blames_upstream, "getaddrinfo ENOTFOUND host", "FileNotFoundError: notes.json"),
    (error_text.blames_upstream, "ENOTFOUND", "ModuleNotFoundError"),
    (error_text.blames_upstream, "\x1b[31mECONNRESET", "No NodeConnector has that name"),
    (error_text.blames_upstream, "DatabaseConnectionError", "A disconnection error"),
    (writes.says_it_will_not_overwrite, "It doesn't overwrite a file", "Ties a knot, and overwrites the file"),
    (error_text.blames_upstream, "Failed to reconnect", "Cannot go into connections"),
    (error_text.blames_upstream, "QuotaExceeded", "No closing quotation"),
    (error_text.blames_upstream, "The request timed out", "datetime out of range"),
    (error_text.blames_upstream, "connect ETIMEDOUT", "A time outside working hours"),
    (error_text.blames_upstream, "httpx.ReadTimeout", "No runtime output"),
    (error_text.blames_upstream, "APIRateLimitError", "Each has a separate limit"),
    (error_text.blames_upstream, "Failed:\\nnetwork_error", "networkx has no such node"),
    (error_text.blames_upstream, "statusCode: 503", "Bad barcode: 503"),
    (error_text.reads_as_a_refusal, "It mustn't be set", "Added mustard"),
    (error_text.reads_as_a_refusal, "It should be a date", "Logged a shoulder press"),
    (error_text.reads_as_a_refusal, "No key found", "Piano key found"),
    (error_text.reads_as_a_refusal, "InvalidArgument", "Added a PlainValidator"),
    (upstream.denial_in, "EIO: i/o error", "<_io.FileIO name=3>"),
    (upstream.denial_in, "\x1b[31mEPERM", "Bad filePerm"),
    (upstream.is_an_idempotency_key, "requestNonce", "annonce"),
    (refusals.lacks_something, "ENOENT", "ZoneNoEntry"),
    (states_a_bound, "minimum 5", "terminal 5"),
    (objections.reports_a_bad_request, "errorCode: 400", "zipcode: 400"),
    (parameters.hints_at_a_default, "Else the active board", "An interactive board"),
    (parameters.hints_at_a_default, "Else currentBoard", "For concurrent edits"),
    (counts_another_unit, "The most chars to return", "The most charts to return"),
    (counts_another_unit, "The timeout", "The most timeline events"),
    (states_the_first_page, "Starts at 1", "In format 1"),
    (states_the_first_page, "It is one-based", "It is timezone-based"),
    (sql.says_it_is_partial, "rowLimit", "delimiter"),
    (sql.claim_of_no_change, '{"rowsAffected": 0}', '{"unchanged": 0}'),
    (sql.may_hold_back_writes, "is_pending", "Reads or writes, depending on the statement"),
    (writes.asks_for_a_retry, "Try again", "Checked against the schema"),
    (writes.asks_for_a_retry, "The file has changed", "The file is unchanged"),
    (writes.says_it_is_not_done_yet, "Enqueued", "Dequeued"),
    (allows_a_missing_target, "Else a no-op", "Turns snooping off"),
    (deletes_softly, "A soft deletion", "Deletes the software"),
    (languages.mentioned_in, "An XPath", "A PosixPath"),
    (languages.mentioned_in, "startDateTime", "The update time"),
    (languages.mentioned_in, "The formula of the cells", "The formula that was cancelled"),
]


@pytest.mark.parametrize(("read", "whole", "inside"), CASES, ids=[inside for *_, inside in CASES])
def test_a_word_is_not_found_inside_another(read, whole, inside):
    assert read(whole)
    assert not read(inside)
