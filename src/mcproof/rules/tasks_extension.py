"""The tasks extension, which replaced the tasks of 2025-11-25 in 2026-07-28."""

from collections.abc import Iterator

from mcproof.model.exchange import Exchange, Frame, Session
from mcproof.model.protocol import META_PREFIX, MODERN
from mcproof.model.rule import Finding
from mcproof.model.text import quote
from mcproof.model.values import JsonObject, as_object, as_text, is_integer
from mcproof.rules.client_requests import declared_for
from mcproof.rules.subscriptions import is_listen
from mcproof.rules.table import ADVICE, MINOR_MUST, MUST, OTHER_CODE, SHOULD, Judgement, on_message, on_result, rule
from mcproof.rules.tasks import faulty_field

EXTENSION = f"{META_PREFIX}tasks"
_PROPOSAL = "https://github.com/modelcontextprotocol/modelcontextprotocol/blob/main/seps/2663-tasks-extension.md"

# fmt: off
DECLARED_ONLY = rule(
    "tasks-ext.declared-only", MUST, MODERN, "only a request that declares tasks gets one",
    fix=f"Look for `{EXTENSION}` in each request's capabilities. Without it, run the call or answer -32021.",
    source=f"{_PROPOSAL}#capability-negotiation",
)
METHODS_GATED = rule(
    "tasks-ext.methods-gated", MINOR_MUST, MODERN, "task methods get -32021 from a client without the extension",
    fix=f"Look for `{EXTENSION}` in the request's capabilities before anything else.",
    source=f"{_PROPOSAL}#protocol-errors",
    detail=OTHER_CODE,
)
RESULT_TYPE = rule(
    "tasks-ext.result-type", MUST, MODERN, "`resultType` is `task` on a new task and nowhere else",
    fix="Use `task` where `tools/call` returns a task, and `complete` for the task methods.",
    source=f"{_PROPOSAL}#polymorphic-results",
)
TASK_SHAPE = rule(
    "tasks-ext.task-shape", MUST, MODERN, "a task has its id, its status, its times and `ttlMs`",
    fix="Put `taskId`, `status`, `createdAt`, `lastUpdatedAt` and `ttlMs`, which may be null, in the result itself.",
    source=f"{_PROPOSAL}#tasks",
)
STATUS_PAYLOAD = rule(
    "tasks-ext.status-payload", MUST, MODERN, "a task's status comes with its result, error or requests",
    fix="Add `result` to a completed task, `error` to a failed one, and `inputRequests` to one that waits.",
    source=f"{_PROPOSAL}#task-polling",
)
IS_ERROR_COMPLETES = rule(
    "tasks-ext.is-error-completes", MUST, MODERN, "a tool's own failure completes its task",
    fix="Keep `failed` for JSON-RPC errors. A result with `isError` makes the task `completed`.",
    source=f"{_PROPOSAL}#task-execution-errors",
)
FAILURE_MESSAGE = rule(
    "tasks-ext.failure-message", ADVICE, MODERN, "a failed task says why",
    fix="Set `statusMessage` when a task fails.",
    source=f"{_PROPOSAL}#task-execution-errors",
    detail="A SHOULD, but `error` has the reason too, so this is a note.",
)
INPUT_KEYS_FRESH = rule(
    "tasks-ext.input-keys-fresh", MUST, MODERN, "a task never uses one key for two questions",
    fix="Number a task's input requests with a counter.",
    source=f"{_PROPOSAL}#task-update-requests",
    detail="The same question may linger after its answer, so only a different one counts.",
)
EMPTY_ACK = rule(
    "tasks-ext.empty-ack", MUST, MODERN, "updating or cancelling a task returns an empty result",
    fix='Answer `tasks/update` and `tasks/cancel` with {"resultType": "complete"}.',
    source=f"{_PROPOSAL}#task-cancellation",
)
DURABLE_FIRST = rule(
    "tasks-ext.durable-first", MUST, MODERN, "a new task can be polled at once",
    fix="Store the task before returning its id.",
    source=f"{_PROPOSAL}#task-creation",
)
GET_UNKNOWN_ID = rule(
    "tasks-ext.get-unknown-id", MUST, MODERN, "polling an unknown task gets -32602",
    fix="Answer -32602 where no task has the `taskId`.",
    source=f"{_PROPOSAL}#protocol-errors",
    detail=OTHER_CODE,
)
WRITE_UNKNOWN_ID = rule(
    "tasks-ext.write-unknown-id", SHOULD, MODERN, "updating or cancelling an unknown task gets -32602",
    fix=GET_UNKNOWN_ID.fix,
    source=f"{_PROPOSAL}#protocol-errors",
    detail=OTHER_CODE,
)
NO_PROGRESS_ON_LISTEN = rule(
    "tasks-ext.no-progress-on-listen", MINOR_MUST, MODERN, "a subscription to tasks carries no progress and no logs",
    fix="Report a task's progress in its `statusMessage`.",
    source=f"{_PROPOSAL}#task-status-notifications",
)
LEGACY_SURFACE_GONE = rule(
    "tasks-ext.legacy-surface-gone", MINOR_MUST, MODERN, "the tasks of 2025-11-25 are not offered",
    fix="In this revision, drop the `tasks` capability, answer `tasks/result` with -32601, and ignore `task`.",
    source=f"{_PROPOSAL}#backward-compatibility",
    detail="Judged only on a server that declares the extension.",
)
# fmt: on

_PAYLOADS = {"completed": "result", "failed": "error", "input_required": "inputRequests"}
_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")


def has_extension(capabilities: JsonObject) -> bool:
    return EXTENSION in as_object(capabilities.get("extensions"))


@on_result(DECLARED_ONLY, RESULT_TYPE, TASK_SHAPE)
def handle(exchange: Exchange, session: Session) -> Judgement:
    result, method = as_object(exchange.result), exchange.method
    kind = result.get("resultType")
    if (kind != "task" and "taskId" not in result) or not has_extension(session.capabilities):
        return None
    if kind == "task" and method != "tools/call":
        return RESULT_TYPE.broken(f"`{method}` has the `resultType` `task`", exchange, cause=method)
    if kind != "task":
        if method == "tools/call" and "content" not in result and kind == "complete":
            return RESULT_TYPE.broken("a new task has the `resultType` `complete`", exchange, cause=method)
        return RESULT_TYPE.held if method in _METHODS else None
    if has_extension(declared_for(exchange, session)):
        return DECLARED_ONLY.held, RESULT_TYPE.held, _shape(result, exchange)
    return DECLARED_ONLY.broken("a request that did not declare the extension got a task", exchange)


def _shape(task: JsonObject, exchange: Exchange | None) -> Finding:
    problem = faulty_field(task, "ttlMs") if isinstance(task.get("taskId"), str) else "a task has no string `taskId`"
    if not problem and not is_integer(task.get("pollIntervalMs", 0)):
        problem = f"a task's `pollIntervalMs` is {quote(task['pollIntervalMs'])}"
    return TASK_SHAPE.broken(problem, exchange, subject="", seen=task) if problem else TASK_SHAPE.held


@on_result(TASK_SHAPE, STATUS_PAYLOAD, IS_ERROR_COMPLETES, FAILURE_MESSAGE, INPUT_KEYS_FRESH, "tasks/get")
def poll(exchange: Exchange, session: Session) -> Iterator[Finding]:
    task = as_object(exchange.result)
    status = as_text(task.get("status"))
    yield _shape(task, exchange)
    if as_object(task.get("result")).get("isError") is True:
        if status == "failed":
            yield IS_ERROR_COMPLETES.broken("a task whose tool set `isError` is `failed`", exchange)
            return
        yield IS_ERROR_COMPLETES.held
    if payload := _PAYLOADS.get(status):
        lacking = STATUS_PAYLOAD.broken(f"a task that is `{status}` has no `{payload}`", exchange, cause=status)
        yield STATUS_PAYLOAD.held if isinstance(task.get(payload), dict) else lacking
    if status == "failed":
        unexplained = FAILURE_MESSAGE.broken("a failed task has no `statusMessage`", exchange)
        yield FAILURE_MESSAGE.held if task.get("statusMessage") else unexplained
    asked = session.memory.setdefault(INPUT_KEYS_FRESH.id, {})
    for key, request in as_object(task.get("inputRequests")).items():
        if asked.setdefault((as_text(task.get("taskId")), key), request) == request:
            yield INPUT_KEYS_FRESH.held
        else:
            yield INPUT_KEYS_FRESH.broken(f"the key {quote(key)} stood for another question before", exchange)


@on_result(EMPTY_ACK, "tasks/update", "tasks/cancel")
def acknowledgment(exchange: Exchange, session: Session) -> Judgement:
    if extra := sorted(as_object(exchange.result).keys() - {"resultType", "_meta"}):
        return EMPTY_ACK.broken(
            f"the result of `{exchange.method}` has {quote(extra)}", exchange, cause=exchange.method
        )
    return EMPTY_ACK.held


@on_message(NO_PROGRESS_ON_LISTEN, TASK_SHAPE, "notifications/progress", "notifications/message", "notifications/tasks")
def on_a_subscription(frame: Frame, session: Session) -> Judgement:
    method, listen = frame.value["method"], frame.exchange
    if not is_listen(listen) or not as_object(listen.params.get("notifications")).get("taskIds"):
        return None
    if method == "notifications/tasks":
        return NO_PROGRESS_ON_LISTEN.held, _shape(as_object(frame.value.get("params")), listen)
    return NO_PROGRESS_ON_LISTEN.broken(f"`{method}` came on a subscription to tasks", listen, seen=frame.value)
