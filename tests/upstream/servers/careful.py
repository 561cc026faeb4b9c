"""A correct wrapper of a web API, on the Python SDK. Each tool has a habit that could pass for a fault."""

import asyncio
import contextlib
import json
import logging
import os
import uuid
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote, urlsplit

import httpx2 as httpx
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

logging.disable(logging.CRITICAL)
server = MCPServer("tracker")
READS = ToolAnnotations(readOnlyHint=True)
BASE = "https://api.tracker.invalid"
http = httpx.AsyncClient(timeout=20)
cache = {}


async def send(method, url, **more):
    is_repeatable = method == "GET" or "Idempotency-Key" in more.get("headers", {})
    for pause in (0, 0.002, 0.004) if is_repeatable else (0,):
        await asyncio.sleep(pause)
        try:
            response = await http.request(method, url, **more)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError):
            problem = "The tracker could not be reached."
            continue
        if response.is_success:
            return response.json()
        problem = f"The tracker answered {response.status_code}."
        if response.status_code < 429:
            break
    raise ToolError(problem)


async def api(method, *segments, headers=None, **more):
    if "token" not in cache:
        form = {"grant_type": "client_credentials", "client_secret": os.environ["API_KEY"]}
        cache["token"] = (await send("POST", "https://id.tracker.invalid/oauth/token", data=form))["access_token"]
    path = "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)
    headers = {"Authorization": f"Bearer {cache['token']}", **(headers or {})}
    return await send(method, f"{BASE}/{path}", headers=headers, **more)


def given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


@server.tool(annotations=READS)
async def health() -> dict:
    try:
        await api("GET", "ping")
    except ToolError as error:
        return {"ok": False, "error": str(error)}
    return {"ok": True}


@server.tool(annotations=READS)
async def is_signed_in() -> bool:
    """Check whether the key is accepted."""
    try:
        return bool(await api("GET", "me"))
    except ToolError:
        return False


@server.tool(annotations=READS)
async def describe_workflow() -> dict:
    """The built-in states of an issue, and the workspace's own if they can be had."""
    try:
        custom = [state["name"] for state in (await api("GET", "states"))["items"]]
    except ToolError as error:
        return {"states": ["open", "started", "closed"], "warning": f"Custom states are left out. {error}"}
    return {"states": ["open", "started", "closed", *custom]}


@server.tool()
async def find_issues(query: str, limit: int = 10) -> list:
    return (await api("POST", "issues", "search", json={"q": query}))["items"][:limit]


@server.tool(annotations=READS)
async def get_team(team_id: str) -> dict:
    document = {"query": "query($id: ID!) { team(id: $id) { name } }", "variables": {"id": team_id}}
    reply = await api("POST", "graphql", json=document)
    if reply.get("errors"):
        raise ToolError("The tracker refused the query.")
    return reply["data"]


@server.tool(annotations=READS)
async def list_labels(name_filter: str = "", status_filter: str = "") -> list:
    """Both filters are applied here. A label with no status passes the second."""
    labels = [label for label in (await api("GET", "labels"))["items"] if name_filter in label["name"]]
    return [label for label in labels if not status_filter or label.get("status", status_filter) == status_filter]


@server.tool(annotations=READS)
async def get_milestone(milestone_id: str) -> dict:
    if not (milestone_id.isascii() and milestone_id.isdigit() and len(milestone_id) < 10):
        raise ToolError("The id is a number.")
    return await api("GET", "milestones", int(milestone_id))


@server.tool(annotations=READS)
async def read_wiki_page(page: Annotated[str, Field(description="The path of the page")]) -> dict:
    return await api("GET", "wiki", *page.split("/"))


@server.tool(annotations=READS)
async def get_attachment(url: str) -> dict:
    if not url.startswith(f"{BASE}/"):
        raise ToolError(f"The URL must start with {BASE}/.")
    return await api("GET", *urlsplit(url).path.split("/")[1:])


@server.tool(annotations=READS)
async def get_project(project_id: str | None = None, project_key: str | None = None) -> dict:
    if not (project_id or project_key):
        raise ToolError("Give an id or a key.")
    return await api("GET", "projects", project_id or project_key)


@server.tool()
async def manage_watchers(action: Literal["list", "add", "remove"], issue_id: str, user_id: str = "me") -> dict:
    if action == "list":
        return {"watchers": await api("GET", "issues", issue_id, "watchers")}
    return await api("PUT" if action == "add" else "DELETE", "issues", issue_id, "watchers", user_id)


@server.tool(annotations=READS)
async def get_user(user_id: str) -> dict:
    """Users are cached."""
    if "users" not in cache:
        cache["users"] = (await api("GET", "users"))["items"]
    return next((user for user in cache["users"] if str(user["id"]) == user_id), {"known": len(cache["users"])})


@server.tool(annotations=READS)
async def list_comments(issue_id: str) -> list:
    comments = []
    for page in range(1, 100):
        if not (more := (await api("GET", "issues", issue_id, "comments", params={"page": page}))["items"]):
            break
        comments += [comment["text"] for comment in more]
    return comments


@server.tool(annotations=READS)
async def export_issues() -> str:
    """Starts a temporary job, waits for it, and removes it."""
    job = (await api("POST", "exports"))["id"]
    for _ in range(20):
        if (state := await api("GET", "exports", job))["status"] == "completed":
            await api("DELETE", "exports", job)
            return state["url"]
        await asyncio.sleep(0.002)
    raise ToolError("The export took too long.")


@server.tool()
async def create_issue(title: str, body: str | None = None) -> dict:
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    return await api("POST", "issues", json=given(title=title, body=body), headers=headers)


@server.tool()
async def update_issue(issue_id: str, title: str | None = None, assignee: str | None = None) -> dict:
    """The API replaces the whole issue."""
    issue = await api("GET", "issues", issue_id)
    fields = {"title": issue.get("title"), "assignee": issue.get("assignee")} | given(title=title, assignee=assignee)
    return await api("PUT", "issues", issue_id, json=fields)


@server.tool()
async def save_draft(text: str) -> str:
    """Keeps a draft here, and notifies the team if it can."""
    with Path("drafts.jsonl").open("a") as drafts:
        print(json.dumps(text), file=drafts)
    with contextlib.suppress(ToolError):
        await send("POST", "https://hooks.tracker.invalid/drafts", json={"text": text})
    return "Saved."


@server.tool()
async def close_issues(issue_ids: Annotated[list[str], Field(min_length=1, max_length=5)]) -> dict:
    results = []
    for issue in issue_ids:
        try:
            await api("PATCH", "issues", issue, json={"state": "closed"})
            results.append({"id": issue, "closed": True})
        except ToolError as error:
            results.append({"id": issue, "closed": False, "error": str(error)})
    return {"results": results}


server.run()
