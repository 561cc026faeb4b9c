"""Guesses which parts of a reply may differ between two identical calls."""

import re

from mcproof.heuristics.words import WordList

_VOLATILE = WordList(
    """at time timestamp date datetime now created updated modified accessed atime mtime ctime generated elapsed
    duration latency took ms second uptime ttl expires trace span nonce etag pid version revision rev cache cached"""
)
_OF_THE_REQUEST = WordList("request call uuid")
_RECORDS = WordList("cache log history audit statistics metrics usage")
_ACTIVITY = WordList(
    """stats recent last event activity telemetry health quota remaining session connection connected loaded
    initialized timeline changelog notification diagnostics debug"""
)
_COUNTERS = WordList(
    """call request hit miss view viewed access read write query lookup served seq sequence serial counter ms heap
    rss"""
)
_VOLATILE_TEXT = re.compile(
    r"""\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*)? | \d\d?:\d\d(?::[\d.]+)?  # a date or a time
    | \b1\d{9}[\d.]*                                                      # seconds since 1970
    | (?<![\d.])[\d.]+\ ?(?:[mµun]?s|seconds?)\b                          # a duration
    | (?<!mcproof-)(?<![0-9a-f-])[0-9a-f-]{16,}\b                         # a UUID or a hash
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_volatile(name: str) -> bool:
    """Whether a field is a by-product of answering: a time, a duration, a version or a nonce."""
    return _VOLATILE.occurs_in(name)


def identifies_the_request(name: str) -> bool:
    return _OF_THE_REQUEST.occurs_in(name)


def records_calls(name: str, description: str = "") -> bool:
    """Whether a tool, a resource or a field keeps a record of calls, and so rightly changes with each."""
    return is_volatile(name) or _ACTIVITY.occurs_in(name) or _RECORDS.occurs_in(f"{name} {description[:100]}")


def counts_calls(name: str) -> bool:
    return _COUNTERS.occurs_in(name)


def has_volatile_text(text: str) -> bool:
    return bool(_VOLATILE_TEXT.search(text))


def without_volatile_text(text: str) -> str:
    return _VOLATILE_TEXT.sub("_", text)
