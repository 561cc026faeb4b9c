"""The protocol's revisions, whose names are dates and so compare as text, and its reserved names."""

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")

#: The first revision with no `initialize`: each request carries its own version and capabilities.
MODERN = "2026-07-28"
NEWEST_HANDSHAKE = "2025-11-25"
HANDSHAKE = f"{REVISIONS[0]}..{NEWEST_HANDSHAKE}"

#: The requests that run a server's own code, and so count as calls.
CALL_METHODS = frozenset({"tools/call", "resources/read", "prompts/get"})

META_PREFIX = "io.modelcontextprotocol/"
# The members of `_meta` that take the place of the handshake and of `logging/setLevel`.
VERSION_KEY = f"{META_PREFIX}protocolVersion"
CAPABILITIES_KEY = f"{META_PREFIX}clientCapabilities"
CLIENT_INFO_KEY = f"{META_PREFIX}clientInfo"
SERVER_INFO_KEY = f"{META_PREFIX}serverInfo"
LEVEL_KEY = f"{META_PREFIX}logLevel"

# The names of `subscriptions/listen` and its notifications.
LISTEN = "subscriptions/listen"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
UPDATED = "notifications/resources/updated"
SUBSCRIPTION_ID = f"{META_PREFIX}subscriptionId"

#: The member of a filter that asks for each notification.
FILTER_KEYS = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
    UPDATED: "resourceSubscriptions",
    "notifications/tasks": "taskIds",
}


def is_modern(revision: str) -> bool:
    return revision >= MODERN


def span(text: str) -> tuple[str, ...]:
    """Expand `all`, `a..b`, `a+` or one revision."""
    if text == "all":
        return REVISIONS
    first, _, last = text.replace("+", f"..{REVISIONS[-1]}").partition("..")
    return REVISIONS[REVISIONS.index(first) : REVISIONS.index(last or first) + 1]
