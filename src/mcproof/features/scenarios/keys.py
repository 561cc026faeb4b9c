"""The suite keys `redeliver` and `hidden_from`."""

from mcproof.config.forms import Either, Field, ListOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT
from mcproof.engine.technique import Technique
from mcproof.suite.assertions import IGNORE
from mcproof.suite.servers import Declared
from mcproof.suite.steps import INNER_CALL, TOOL_CALLS, block_key

_REDELIVER = Record(
    "`redeliver`",
    {
        "observe": Field(
            INNER_CALL,
            "A call that shows the effect. If it shows none of the first delivery, the test is inconclusive.",
            required=True,
        ),
        "lost_reply": Field(FLAG, "Act as a client whose first reply never came: cancel, reconnect, send again."),
        "settle": Field(DURATION, "How long an effect may take to show.", default="1s"),
        "ignore": IGNORE,
    },
)
_IDENTITIES = ListOf(Declared("identity"), or_one=True, may_be_empty=False)
_HIDDEN = Record(
    "`hidden_from`",
    {
        "identities": Field(_IDENTITIES, "The identities that must not see the data.", required=True),
        "values": Field(
            ListOf(LATE_TEXT, or_one=True, may_be_empty=False),
            "The texts that they must not see.",
            default="those of 8 characters or more that earlier steps sent or captured",
        ),
    },
)
_HIDDEN_FROM = Either(
    Then(
        Either(_IDENTITIES, Then(Declared("identity"), lambda name, _: [name])), lambda names, _: {"identities": names}
    ),
    _HIDDEN,
)
STEP_BLOCKS = {
    "redeliver": block_key(
        Technique("redelivery", "mcproof.features.scenarios.redelivery"),
        _REDELIVER,
        "Send the call a second time. It may be refused, and must have no effect.",
    ),
    "hidden_from": block_key(
        Technique("tenants", "mcproof.features.scenarios.tenants"),
        _HIDDEN_FROM,
        "Repeat the call as these identities. No reply may show this test's data.",
    ),
}

#: The kinds of call that a block is limited to. The others go with any MCP request.
GOES_WITH = {"redeliver": TOOL_CALLS}
