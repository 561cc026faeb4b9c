"""The rules, and the passive checks that judge all traffic. Nothing here does I/O.

Each topic's file declares its rules with `rule(...)`, and its passive checks with the `on_*` decorators of `table`.
A rule that needs a special request is declared here too, and judged by a probe in `mcproof.probes`.
Importing a topic registers it, so a new topic's file must be added to the import below.
"""

from mcproof.rules import (  # noqa: F401
    apps,
    arguments,
    auth,
    client_requests,
    hosts,
    http_headers,
    http_replies,
    jsonrpc,
    leaks,
    lifecycle,
    lint,
    listings,
    messages,
    meta,
    notifications,
    poisoning,
    prompts,
    reads,
    refusals,
    reply_content,
    resources,
    server,
    site_headers,
    state,
    subscriptions,
    tasks,
    tasks_extension,
    tools,
    transports,
    upstream,
)
from mcproof.rules.table import RULES

__all__ = ["RULES"]

# Reports list rules in the table's order, so sort it by id.
for _id in sorted(RULES):
    RULES[_id] = RULES.pop(_id)
