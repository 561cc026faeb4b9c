"""Our client, as the official conformance package runs one: the URL is the last argument.

This plays the parts of a host that a test tool leaves to its user: it fills in forms, and signs in when refused.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from mcproof.api import Auth, Server
from mcproof.engine.handle import ServerHandle
from mcproof.features.login import Browser, login
from mcproof.model.catalog import TOOLS
from mcproof.model.errors import AuthError, StartError
from mcproof.model.exchange import Intent, Kind
from mcproof.model.server import bearer_challenge
from mcproof.redaction.results import Redactor

from support.guarded import visit

URL = sys.argv[-1]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
AUTH = Auth(client_id=CONTEXT.get("client_id"), client_secret=CONTEXT.get("client_secret"))
IS_MACHINE = "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]
#: Only a name that the scenario expects to see. Nobody fetches it.
BROWSER = Browser(
    open_url=visit, patience=10, client_metadata_url="https://conformance-test.local/client-metadata.json"
)


def accept_defaults(client):
    receive = client.connection.received

    def received(frame):
        answers = {}
        if frame.kind is Kind.REQUEST and frame.value["method"] == "elicitation/create":
            fields = frame.value["params"]["requestedSchema"]["properties"]
            content = {name: field["default"] for name, field in fields.items() if "default" in field}
            answers["elicitation/create"] = [{"action": "accept", "content": content}]
        with client.connector.answers.scripted(answers):
            receive(frame)

    client.connection.received = received


async def use():
    """Call every tool. Returns the challenge, if the server refused."""
    server = Server(url=URL, auth=AUTH if IS_MACHINE else Auth())
    async with ServerHandle(server, Redactor()) as handle:
        try:
            client = await handle.connect()
        except StartError:
            if handle.connector.token_provider.refusal is None:
                raise
        else:
            accept_defaults(client)
            await client.load(TOOLS)
            for tool in list(client.session.tools.values()):
                await client.call_tool(
                    tool.name, dict.fromkeys(tool.input_schema.get("required", ()), 2), Intent(consent=True)
                )
    refusal = handle.connector.token_provider.refusal
    return refusal and bearer_challenge(refusal.headers)


async def main():
    for _ in range(3):
        if (challenge := await use()) is None:
            return
        await login(Server(url=URL, auth=AUTH), BROWSER, challenge)
    sys.exit("still refused")


try:
    asyncio.run(main())
except AuthError as error:
    sys.exit(str(error))
