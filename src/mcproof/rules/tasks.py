"""Tasks, as 2025-11-25 has them. `tasks_extension` has those of 2026-07-28."""

from collections.abc import Iterator

from mcproof.model.exchange import Exchange, Frame, Session
from mcproof.model.protocol import META_PREFIX
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_number, objects_in, same
from mcproof.rules.client_requests import ELICITATION, SAMPLING, Ask, on_ask
from mcproof.rules.shapes import is_time
from mcproof.rules.table import ADVICE, MINOR_MUST, MUST, OTHER_CODE, SHOULD, Judgement, on_message, on_result, rule

RELATED_TASK = f"{META_PREFIX}related-task"
TERMINAL = ("completed", "failed", "cancelled")
_IN, _PAGE = "2025-11-25", "basic/utilities/tasks"

# fmt: off
CAPABILITY_DECLARED = rule(
    "tasks.capability-declared", MINOR_MUST, _IN, "a server that runs tasks declares them",
    fix="Declare `tasks.requests.tools.call`.",
    source=f"{_PAGE}#capabilities",
)
UNDECLARED_IGNORED = rule(
    "tasks.undeclared-ignored", MINOR_MUST, _IN, "without task support, `task` is ignored",
    fix="Run the request as usual, whatever its `task` parameter says.",
    source=f"{_PAGE}#task-support-and-handling",
)
CREATE_RESULT = rule(
    "tasks.create-result", MUST, _IN, "a call made as a task is answered with the task",
    fix='Return {"task": {...}} at once, and the tool\'s result from `tasks/result`.',
    source=f"{_PAGE}#result-retrieval",
)
ID_UNIQUE = rule(
    "tasks.id-unique", MUST, _IN, "each task has a string id of its own",
    fix="Give each task a random UUID.",
    source=f"{_PAGE}#task-id-requirements",
)
STARTS_WORKING = rule(
    "tasks.starts-working", MINOR_MUST, _IN, "a new task is `working`",
    fix="Create the task as `working`, and answer before moving it on.",
    source=f"{_PAGE}#task-status-lifecycle",
    detail="A warning, since a quick task may have moved on before the answer was written.",
)
TERMINAL_FINAL = rule(
    "tasks.terminal-final", MUST, _IN, "a task that has ended stays as it ended",
    fix="Refuse any change to a task that is completed, failed or cancelled, even when its work ends later.",
    source=f"{_PAGE}#task-status-lifecycle",
)
FIELDS_PRESENT = rule(
    "tasks.fields-present", MUST, _IN, "a task has its status, its times and a `ttl`",
    fix="Give each task `status`, ISO 8601 `createdAt` and `lastUpdatedAt`, and `ttl`, which may be null.",
    source=f"{_PAGE}#ttl-and-resource-management",
)
RELATED_META = rule(
    "tasks.related-meta", MINOR_MUST, _IN, "the result of a task names the task",
    fix=f"Put the `taskId` under `{RELATED_TASK}` in the `_meta` of what `tasks/result` returns.",
    source=f"{_PAGE}#associating-task-related-messages",
    detail="Which other messages belong to a task does not show from outside.",
)
RELATED_META_OMITTED = rule(
    "tasks.related-meta-omitted", ADVICE, _IN, "a task's status does not name the task twice",
    fix=f"Leave `{RELATED_TASK}` out of messages that already have a `taskId`.",
    source=f"{_PAGE}#associating-task-related-messages",
    detail="A SHOULD NOT that harms no client, so this is a note.",
)
GET_NO_SSE = rule(
    "tasks.get-no-sse", ADVICE, _IN, "`tasks/get` is answered with plain JSON",
    fix="Answer a poll with JSON, not with an event stream.",
    source=f"{_PAGE}#input-required-status",
    transports=(Transport.HTTP,),
    detail="Asked for only where possible, and SDKs stream every answer or none, so this is a note.",
)
UNKNOWN_ID = rule(
    "tasks.unknown-id", MUST, _IN, "an unknown task gets -32602",
    fix="Answer -32602 where no task has the `taskId`.",
    source=f"{_PAGE}#protocol-errors",
    detail=OTHER_CODE,
)
INVALID_CURSOR = rule(
    "tasks.invalid-cursor", MINOR_MUST, _IN, "a made-up cursor for `tasks/list` gets -32602",
    fix="Answer -32602 to a cursor that the server did not issue.",
    source=f"{_PAGE}#protocol-errors",
    detail=OTHER_CODE,
)
FAILURE_MESSAGE = rule(
    "tasks.failure-message", ADVICE, _IN, "a failed task says why",
    fix="Set `statusMessage` when a task fails.",
    source=f"{_PAGE}#task-execution-errors",
    detail="A SHOULD, but `tasks/result` has the reason too, so this is a note.",
)
PROGRESS_TOKEN_KEPT = rule(
    "tasks.progress-token-kept", MUST, _IN, "a task's progress has the token of the call that made it",
    fix="Keep the call's `progressToken` with the task, and use it for as long as the task runs.",
    source="basic/utilities/progress#behavior-requirements",
)
LIST_NEEDS_IDENTITY = rule(
    "tasks.list-needs-identity", ADVICE, _IN, "tasks are listed only where callers can be told apart",
    fix="Do not declare `tasks.list`, or tie each task to a session or a signed-in user.",
    source=f"{_PAGE}#task-isolation-and-access-control",
    detail="Reported over HTTP with neither a session nor credentials. A proxy may still tell callers apart, "
    "so this is a note.",
)
CLIENT_SUPPORT_CHECKED = rule(
    "tasks.client-support-checked", SHOULD, _IN, "the client is asked to run a task only if it can",
    fix="Check the client's `tasks.requests` before adding `task` to a request.",
    source=f"{_PAGE}#capability-negotiation",
)
# fmt: on


def takes_tasks(capabilities: JsonObject, method: str = "tools/call") -> bool:
    group, _, name = method.partition("/")
    return name in as_object(as_object(as_object(capabilities.get("tasks")).get("requests")).get(group))


def task_support(definition: JsonObject) -> bool:
    return as_object(definition.get("execution")).get("taskSupport") in ("optional", "required")


def faulty_field(task: JsonObject, ttl: str) -> str:
    """Describe a task's first faulty field, or return "". `ttl` is that field's name, which differs by revision."""
    fits = {
        "status": task.get("status") in ("working", "input_required", *TERMINAL),
        "createdAt": is_time(task.get("createdAt")),
        "lastUpdatedAt": is_time(task.get("lastUpdatedAt")),
        ttl: ttl in task and (task[ttl] is None or is_number(task[ttl])),
    }
    name = next((name for name, fine in fits.items() if not fine), None)
    if name is None:
        return ""
    return f"a task's `{name}` is {quote(task[name]) if name in task else 'missing'}"


def _related(holder: Json) -> Json:
    return as_object(as_object(as_object(holder).get("_meta")).get(RELATED_TASK)).get("taskId")


@on_result(CAPABILITY_DECLARED, CREATE_RESULT, ID_UNIQUE, STARTS_WORKING, "tools/call")
def called_as_a_task(exchange: Exchange, session: Session) -> Judgement:
    if "task" not in exchange.params or exchange.is_error:
        return None
    task, tool = as_object(exchange.result).get("task"), session.tool_of(exchange)
    if isinstance(task, dict):
        return _created(task, exchange, session)
    if takes_tasks(session.capabilities) and tool and task_support(tool.definition):
        return CREATE_RESULT.broken("a call made as a task was answered with no `task`", exchange)
    return None


def _created(task: JsonObject, exchange: Exchange, session: Session) -> Iterator[Finding]:
    yield CREATE_RESULT.held
    if takes_tasks(session.capabilities):
        yield CAPABILITY_DECLARED.held
    else:
        yield CAPABILITY_DECLARED.broken("it made a task, but does not declare that it can", exchange, subject="")
    id, origins = task.get("taskId"), session.memory.setdefault(ID_UNIQUE.id, {})
    if not isinstance(id, str) or id in origins:
        problem = "was used before" if isinstance(id, str) else "is not a string"
        yield ID_UNIQUE.broken(f"the task id {quote(id)} {problem}", exchange, subject="")
        return
    if origins:
        yield ID_UNIQUE.held
    origins[id] = as_object(exchange.params.get("_meta")).get("progressToken")
    if task.get("status") in ("input_required", *TERMINAL):
        yield STARTS_WORKING.broken(f"a new task is `{task['status']}`", exchange)
    elif task.get("status") == "working":
        yield STARTS_WORKING.held
    yield _fields(task, exchange)


def _fields(task: JsonObject, exchange: Exchange | None) -> Finding:
    problem = faulty_field(task, "ttl")
    return FIELDS_PRESENT.broken(problem, exchange, subject="", seen=task) if problem else FIELDS_PRESENT.held


def _named_once(holder: JsonObject, method: str, exchange: Exchange | None) -> Finding:
    if _related(holder) is None:
        return RELATED_META_OMITTED.held
    return RELATED_META_OMITTED.broken(f"`{method}` has `{RELATED_TASK}`", exchange, cause=method, seen=holder)


@on_result(FIELDS_PRESENT, TERMINAL_FINAL, RELATED_META_OMITTED, "tasks/get", "tasks/cancel", "tasks/list")
def status(exchange: Exchange, session: Session) -> Iterator[Finding]:
    result, ended = as_object(exchange.result), session.memory.setdefault(TERMINAL_FINAL.id, {})
    yield _named_once(result, exchange.method, exchange)
    for task in objects_in(result.get("tasks")) if exchange.method == "tasks/list" else [result]:
        yield _fields(task, exchange)
        id, now = as_text(task.get("taskId")), task.get("status")
        before, since = ended.get(id, (None, 0.0))
        if before is None and id and now in TERMINAL:
            ended[id] = now, exchange.started + exchange.elapsed
        # A request that overlapped with the one that saw the end may have seen an earlier state.
        elif before is not None and exchange.started >= since:
            message = f"a task went from `{before}` to {quote(now)}"
            yield TERMINAL_FINAL.held if now == before else TERMINAL_FINAL.broken(message, exchange)


@on_message(FIELDS_PRESENT, RELATED_META_OMITTED, "notifications/tasks/status")
def status_notice(frame: Frame, session: Session) -> Judgement:
    task = as_object(frame.value.get("params"))
    return _fields(task, frame.exchange), _named_once(task, frame.value["method"], frame.exchange)


@on_result(FAILURE_MESSAGE, GET_NO_SSE, "tasks/get")
def poll(exchange: Exchange, session: Session) -> Iterator[Finding]:
    task = as_object(exchange.result)
    if task.get("status") == "failed":
        unexplained = FAILURE_MESSAGE.broken("a failed task has no `statusMessage`", exchange)
        yield FAILURE_MESSAGE.held if task.get("statusMessage") else unexplained
    if exchange.http is not None:
        streamed = "text/event-stream" in exchange.http.headers.get("content-type", "")
        yield GET_NO_SSE.broken("a poll was answered with an event stream", exchange) if streamed else GET_NO_SSE.held


@on_result(RELATED_META, "tasks/result")
def final_result(exchange: Exchange, session: Session) -> Judgement:
    if _related(exchange.result) == exchange.params.get("taskId"):
        return RELATED_META.held
    return RELATED_META.broken("the result of `tasks/result` does not name its task", exchange)


@on_message(PROGRESS_TOKEN_KEPT, "notifications/progress")
def task_progress(frame: Frame, session: Session) -> Judgement:
    origins, params = session.memory.get(ID_UNIQUE.id), as_object(frame.value.get("params"))
    if not origins or (id := as_text(_related(params))) not in origins:
        return None
    if same(token := params.get("progressToken"), origins[id]):
        return PROGRESS_TOKEN_KEPT.held
    message = f"a task's progress has the token {quote(token)}, and its call had {quote(origins[id])}"
    return PROGRESS_TOKEN_KEPT.broken(message, frame.exchange, seen=frame.value)


@on_result(LIST_NEEDS_IDENTITY, "initialize")
def lists_tasks(exchange: Exchange, session: Session) -> Judgement:
    if "list" not in as_object(session.capabilities.get("tasks")):
        return None
    if session.has_state or session.secrets:
        return LIST_NEEDS_IDENTITY.held
    return LIST_NEEDS_IDENTITY.broken("it declares `tasks.list`, with neither sessions nor sign-in", exchange)


@on_ask(CLIENT_SUPPORT_CHECKED, ELICITATION, SAMPLING)
def asks_for_a_task(ask: Ask, session: Session) -> Iterator[Finding]:
    if ask.params.get("task") is None or takes_tasks(ask.capabilities, ask.method):
        yield CLIENT_SUPPORT_CHECKED.held
    else:
        message = f"`{ask.method}` has `task`, which the client did not declare that it takes"
        yield ask.breaks(CLIENT_SUPPORT_CHECKED, message, ask.method)
