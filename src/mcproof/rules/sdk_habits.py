"""Recognises an official SDK by what it writes, for the habits that a server's own code could have too."""

import re
from enum import Enum, auto

from mcproof.heuristics.error_text import is_a_validation_report
from mcproof.model import codes
from mcproof.model.exchange import Death, Exchange, Session
from mcproof.model.values import Json, as_object

_GO_DECODER = re.compile(r"^handling '[\w/]+': .* into a \*mcp\.\w+Params\b")
#: A traceback in which the Python SDK's reader failed to decode or to validate a message.
_PYTHON_READER = re.compile(r"ClientRequest|ListToolsRequest\.method|UnicodeDecodeError")
_PYTHON_SDK = re.compile(r"[/\\]mcp[/\\](?:server[/\\]stdio|shared[/\\]session)\.py")
_NO_SUCH_TOOL = re.compile(r"Unknown tool: \S+|(?:MCP error -32602: )?Tool \S+ not found")


class Sdk(Enum):
    GO = auto()
    OTHER = auto()


def identify(refusal: Exchange, session: Session) -> None:
    """Remember the SDK that this refusal of malformed params shows."""
    session.lasting[Sdk.__name__] = Sdk.GO if _GO_DECODER.match(refusal.complaint) else Sdk.OTHER


def sdk_of(session: Session) -> Sdk | None:
    """None until `identify` has been called."""
    return session.lasting.get(Sdk.__name__)


def reader_gave_up(death: Death, session: Session) -> bool:
    """Whether the SDK ended the server over a malformed message, before the server's own code saw it."""
    if sdk_of(session) is Sdk.GO:
        return death.suspect is not None and death.suspect.raw is not None
    return bool(_PYTHON_SDK.search(death.stderr) and _PYTHON_READER.search(death.stderr))


def answers_a_cancellation(*replies: Json) -> bool:
    """The Python SDK 1.x sends this error for a cancelled request, even if the result is already on its way."""
    return any(as_object(reply).get("error") == {"code": 0, "message": "Request cancelled"} for reply in replies)


def logs_undeclared(session: Session) -> bool:
    """The Python SDK 1.x logs for every server, without declaring it. It always declares `experimental`."""
    return "experimental" in session.capabilities


def refuses_a_tool(result: Exchange) -> bool:
    """Whether an `isError` result for an unknown tool is in the words of the Python or TypeScript SDK."""
    return bool(_NO_SUCH_TOOL.fullmatch(result.complaint))


def sends_the_code(refusal: Exchange, habitual: tuple[int | None, ...]) -> bool:
    """Whether the reply has one of the codes that SDKs send for the request. None stands for no reply."""
    if refusal.http_refused or refusal.code not in habitual or (refusal.reply is not None and refusal.error is None):
        return False
    # Any handler that throws gets this code. The TypeScript SDK's own has its validator's report.
    return refusal.code != codes.INTERNAL_ERROR or is_a_validation_report(refusal.complaint)
