"""`tool.sql-results`: statements whose results are known, in the SQL that all dialects share.

Only a table that this check has just created is written to.
"""

import contextlib
import math
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import expecting, in_order
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.known_values import without_entities
from mcproof.explore.explorer.operations import Operation, PlannedCall, Style
from mcproof.explore.explorer.places import description_of
from mcproof.explore.explorer.reproduction import shown_by
from mcproof.heuristics import sql
from mcproof.heuristics.languages import SQL
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.paths import JsonPath, look_up, set_at
from mcproof.model.replies import payload
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence, quote
from mcproof.model.values import Json, JsonObject
from mcproof.rules.reads import SQL_RESULTS

#: A tool that only stores, formats or repeats the query does not show the sum.
_SUM, _TOTAL = "SELECT 73310 + 41 AS a", "73351"
_NO_TABLE = ("", " FROM DUAL")
#: A server that looks for comments or the ends of statements may find them inside a literal.
_LITERALS = ("QxZk", "Qx;Zk", "Qx--Zk", "Qx/*a*/Zk")
#: In neither alphabetical order nor its reverse.
_COLUMNS = ("qm", "qz", "qa")
_ROWS = 6
_ZERO = r"(?<![\w.])0(?:\.0+)?(?![\w.])"
_LARGE = 2**53 + 1


class _SqlReply(NamedTuple):
    call: MadeCall
    #: The reply, without any echo of the statement.
    text: str


@dataclass
class _SqlTool:
    step: PlannedCall
    path: JsonPath
    attempt: Attempt
    #: What a SELECT of constants must end with. None if the tool answers none.
    ending: str | None = None

    @property
    def operation(self) -> Operation:
        return self.step.operation

    async def run(self, statement: str) -> _SqlReply:
        prepared = await self.attempt.prepare(self.step.sibling())
        call = await self.attempt.send_as(prepared, set_at(prepared.arguments, self.path, statement))
        data = payload(call.exchange.result).value
        text = without_entities(data if isinstance(data, str) else compact(data)).replace("\\", "")
        return _SqlReply(call, text.replace(statement, "") if call.exchange.succeeded else "")

    def echo_in(self, call: MadeCall) -> str:
        """Return the call's statement if its reply repeats it. An assertion must not be met by that copy."""
        statement: str = look_up(call.arguments, self.path)
        return statement if statement in "\n".join(call.exchange.texts) else ""

    def shows(self, call: MadeCall, text: str) -> dict[MadeCall, JsonObject]:
        if text in (echo := self.echo_in(call)):
            return {call: expecting("text", {"regex": "(?s)" + in_order(re.escape(text), outside=echo)})}
        return {call: expecting("result", {"contains": text})}

    def broken(self, message: str, cause: str, calls: dict[MadeCall, JsonObject], *, is_sure: bool = True) -> Finding:
        at_most = Verdict.FAIL if is_sure else Verdict.WARN
        finding = SQL_RESULTS.broken(
            message, list(calls)[-1].exchange, cause=cause, subject=self.operation.name, at_most=at_most
        )
        return shown_by(finding, self.attempt, calls)


def sql_tools(graph: ToolGraph) -> Iterator[_SqlTool]:
    attempt = Attempt(graph.explorer)
    for operation in graph.operations:
        recipe = graph.recipes.get(operation)
        # A tool that changes or deletes may use a query to pick its targets.
        is_harmless = operation.takes_any_value or operation.verb not in (Verb.CHANGE, Verb.DELETE)
        if not (operation.is_tool and operation.is_free and is_harmless) or sql.does_not_run_it(operation.name):
            continue
        call = recipe.example if recipe else graph.plan(PlannedCall(operation, style=Style.LEAN), [])
        for place in graph.explorer.places_of(call) if call else ():
            about = f"{operation.name} {place.name} {operation.description} {description_of(place, operation)}"
            if call and place.variant.type == "string" and SQL.names.ends(place.name) and sql.may_be_sql(about):
                # The recipe's earlier calls may only have supplied a table's name.
                needs_them = any(name != place.name for name, _, _ in call.fed)
                yield _SqlTool(call.step if needs_them else replace(call.step, parents=()), place.path, attempt)
                break


async def sql_results(graph: ToolGraph, judged: set[str]) -> AsyncIterator[Finding]:
    """`judged` are the tools whose constant queries have been checked already."""
    tools = list(sql_tools(graph))
    for tool in tools:
        with contextlib.suppress(Abandoned):
            for ending in _NO_TABLE:
                if _TOTAL in (await tool.run(_SUM + ending)).text.replace(",", ""):
                    tool.ending = ending
                    break
    reader = None
    for tool in (tool for tool in tools if tool.ending is not None):
        with contextlib.suppress(Abandoned):
            # Every other statement has literals, and would only show their fault again.
            if tool.operation.name not in judged and (finding := await _literals(tool, _LITERALS[:1])):
                yield finding
                continue
            reader = reader or tool
            for check in (
                () if tool.operation.name in judged else (_literals, _columns, _zero, _large_integer, _two_statements)
            ):
                yield await check(tool) or Finding(SQL_RESULTS, Verdict.PASS, subject=tool.operation.name)
    writers = [tool for tool in tools if tool.operation.may_write and tool.operation.verb is not Verb.READ]
    writers += [tool for tool in tools if tool.operation.may_write and tool not in writers]
    if reader is not None and writers:
        with contextlib.suppress(Abandoned):
            if finding := await _OwnTable(graph, reader, writers).check():
                yield finding


async def _literals(tool: _SqlTool, literals: tuple[str, ...] = _LITERALS[1:]) -> Finding | None:
    for literal in literals:
        statement = f"SELECT '{literal}' AS a{tool.ending}"
        call, text = await tool.run(statement)
        said = call.exchange.complaint or "\n".join(call.exchange.texts)
        if literal in text or (not call.worked and not sql.is_a_syntax_error(said)) or sql.is_masked(text):
            continue
        message = f"`{statement}` does not return its text: {quote(said[:300])}"
        return tool.broken(message, "literal", tool.shows(call, literal))
    return None


async def _columns(tool: _SqlTool) -> Finding | None:
    rows = [[f"V{row}{column.upper()}" for column in _COLUMNS] for row in range(_ROWS)]
    selects = (", ".join(f"'{value}' AS {name}" for value, name in zip(row, _COLUMNS, strict=True)) for row in rows)
    call, text = await tool.run(" UNION ALL ".join(f"SELECT {each}{tool.ending}" for each in selects))
    shown = [row for row in rows if any(value in text for value in row)]
    if not call.worked or not shown or sql.is_masked(text):
        return None
    if lost := [value for row in shown for value in row if value not in text]:
        message = f"a row of {len(_COLUMNS)} constant columns comes back without its value '{lost[0]}'"
        return (
            None
            if sql.says_it_is_partial(text)
            else tool.broken(message, "columns", tool.shows(call, lost[0]), is_sure=False)
        )
    if records := list(_records(payload(call.exchange.result).value)):
        wrong = [each for each in records if not all(str(each[name]).endswith(name.upper()) for name in _COLUMNS)]
        is_mixed, header, has_a_heading = bool(wrong), list(_COLUMNS), False
    else:
        names = re.findall(r"(?<![a-z0-9])q[mza]\b", text.lower())
        has_a_heading = len(set(names)) == len(_COLUMNS)
        header = list(dict.fromkeys(names if has_a_heading else _COLUMNS))
        # With a name beside each value, their order does not matter.
        is_labelled = len(names) >= len(_COLUMNS) * max(len(shown), 2)
        orders = ([value[2:].lower() for value in sorted(row, key=text.find)] for row in shown)
        is_mixed = not is_labelled and any(order != header for order in orders)
    if is_mixed:
        # The fix may be to the heading or to the rows.
        regex = "(?is)" + "|".join(
            in_order(
                *(order if has_a_heading else ()),
                *(f"V{n}{name}" for n in range(len(shown)) for name in order),
                outside=tool.echo_in(call),
            )
            for order in dict.fromkeys([tuple(header), _COLUMNS])
        )
        message = f"the values of a row are not in the order of its columns {', '.join(header)}"
        return tool.broken(message, "order", {call: expecting("text", {"regex": regex})})
    about = f"{text} {tool.operation.name} {tool.operation.description} {list(call.arguments)}"
    if len(shown) < _ROWS and not sql.says_it_is_partial(about):
        lost = next(row for row in rows if row not in shown)
        message = f"{_ROWS} constant rows come back as {len(shown)}, with no word of a limit"
        return tool.broken(message, "rows", tool.shows(call, lost[0]), is_sure=False)
    return None


def _records(value: Json) -> Iterator[JsonObject]:
    """Yield the objects that hold one row, by the names of its columns."""
    members = {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
    if all(re.fullmatch(r"V\dQ\w", str(members.get(name))) for name in _COLUMNS):
        yield members
    for item in value if isinstance(value, list) else members.values():
        yield from _records(item)


async def _zero(tool: _SqlTool) -> Finding | None:
    """A reply has other zeros, so it is compared with that of another number. Twice, since one may be a time."""
    for _ in range(2):
        other, zero = [await tool.run(f"SELECT 'QxZk' AS qm, {number} AS qz{tool.ending}") for number in (_TOTAL, 0)]
        counts = [len(re.findall(_ZERO, answer.text)) for answer in (other, zero)]
        if _TOTAL not in other.text or not zero.call.worked or counts[1] > counts[0]:
            return None
    message = f"a column that is 0 comes back without its value: {quote(zero.text[:200])}"
    check = expecting("text", {"regex": "(?s)" + in_order(_ZERO, times=counts[0] + 1, outside=tool.echo_in(zero.call))})
    return tool.broken(message, "zero", {zero.call: check}, is_sure=False)


async def _large_integer(tool: _SqlTool) -> Finding | None:
    call, text = await tool.run(statement := f"SELECT {_LARGE} AS a{tool.ending}")
    if str(_LARGE) in text or str(_LARGE - 1) not in text:
        return None
    return tool.broken(f"`{statement}` returns {_LARGE - 1}", "integer", tool.shows(call, str(_LARGE)), is_sure=False)


async def _two_statements(tool: _SqlTool) -> Finding | None:
    call, text = await tool.run(f"SELECT 'QxOne' AS a{tool.ending}; SELECT 'QxTwo' AS a{tool.ending}")
    about = f"{tool.operation.description} {compact(tool.operation.tool.input_schema)}"
    if not call.worked or "QxTwo" in text or "QxOne" not in text or sql.allows_one_statement(f"{text} {about}"):
        return None
    message = "of two statements, only the first one's result is returned, and the second is not refused"
    return tool.broken(message, "statements", tool.shows(call, "QxTwo"), is_sure=sql.allows_several_statements(about))


class _OwnTable:
    def __init__(self, graph: ToolGraph, reader: _SqlTool, writers: list[_SqlTool]) -> None:
        self._graph, self._reader, self._writers = graph, reader, writers
        self._name = graph.explorer.token().replace("-", "_")

    async def _write(self, statement: str) -> tuple[_SqlTool, _SqlReply]:
        """Run the statement with the first tool that accepts it. Raises Abandoned."""
        verb = statement.partition(" ")[0].lower()
        for tool in sorted(self._writers, key=lambda tool: verb not in words_of(tool.operation.name)):
            if (answer := await tool.run(statement)).call.worked:
                return tool, answer
        raise Abandoned(f"no tool accepts {verb}")

    async def _read(self) -> _SqlReply:
        answer = await self._reader.run(f"SELECT name FROM {self._name}")
        if not answer.call.exchange.succeeded:
            raise Abandoned("the new table cannot be read")
        return answer

    async def check(self) -> Finding | None:
        _, (created, _) = await self._write(f"CREATE TABLE {self._name} (id INTEGER, name VARCHAR(20))")
        try:
            return await self._change(created)
        finally:
            self._graph.explorer.allow(math.inf, math.inf)
            with contextlib.suppress(Abandoned):
                await self._write(f"DROP TABLE {self._name}")

    async def _change(self, created: MadeCall) -> Finding | None:
        insert = f"INSERT INTO {self._name} (id, name) VALUES"
        steps: dict[MadeCall, JsonObject] = {created: {}}
        for statement, value in (
            (f"{insert} (1, 'QxOld')", "QxOld"),
            (f"UPDATE {self._name} SET name = 'QxNew' WHERE id = 1", "QxNew"),
            (f"{insert} (2, 'QxBack') RETURNING name", "QxBack"),
        ):
            tool, (call, text) = await self._write(statement)
            read, verb = await self._read(), statement.partition(" ")[0]
            if value not in read.text:
                return await self._not_applied(tool, verb, value, steps | {call: {}})
            if "RETURNING" in statement and value not in text and tool.ending is not None:
                message = f"`INSERT ... RETURNING` stores its row, but does not return it: {quote(text[:100])}"
                calls = {created: {}, **tool.shows(call, value)}
                return tool.broken(message, "returning", calls, is_sure=sql.says_no_rows(text))
            if "RETURNING" not in statement and (claim := sql.claim_of_no_change(text)):
                check = expecting("text", {"not": {"contains": claim}})
                return tool.broken(f"an {verb} of one row reports {quote(claim)}", "count", steps | {call: check})
            steps[call] = {}
        return None

    async def _not_applied(
        self, tool: _SqlTool, verb: str, value: str, steps: dict[MadeCall, JsonObject]
    ) -> Finding | None:
        names = " ".join(operation.name for operation in self._graph.operations)
        said = f"{names} {tool.operation.description} {compact(list(steps)[-1].exchange.result)}"
        if sql.may_hold_back_writes(said):
            return None
        # A replica may be a moment behind.
        await self._graph.explorer.pause(1.0)
        if value in (read := await self._read()).text or not read.call.worked:
            return None
        message = f"an {verb} succeeds, but {fence(self._reader.operation.name)} does not show its row"
        return tool.broken(message, "not applied", steps | self._reader.shows(read.call, value), is_sure=False)
