"""Runs a suite with its servers in sandboxes, whose requests go to the real APIs or to a cassette."""

import os
import shutil
import ssl
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import aiohttp
from yarl import URL

from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.hooks import RecordableTest
from mcproof.engine.plan import ServerPlan, Suite, Test
from mcproof.features.cassettes.format import Cassette, Interaction, SectionKey, is_on_loopback, request_of, response_of
from mcproof.features.cassettes.placeholders import filled, first_difference, fits, secrets_in
from mcproof.features.recording.masking import Aliases
from mcproof.features.recording.observations import aliases_of, name_of
from mcproof.heuristics.upstream import is_a_query, is_a_sign_in
from mcproof.model.errors import Skipped, StartError
from mcproof.model.paths import show_path
from mcproof.model.results import Result
from mcproof.model.server import Server
from mcproof.model.text import compact, fence
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import Json, JsonObject
from mcproof.sandbox.canary import sandboxed
from mcproof.standin.certificates import TRUST_VARIABLES
from mcproof.standin.limits import LARGEST_BODY, ROOM, weight
from mcproof.wire.http_session import NETWORK_ERRORS, describe, proxy_for, read_body

_TOO_LARGE = "a cassette holds no body of 16 MB or more"
_MOST_PROBLEMS = 10
_OF_ONE_HOP = ("connection", "keep-alive", "content-length", "content-encoding", "transfer-encoding", "upgrade")


class _Environment(SuiteEnvironment):
    catches_hosts = True
    is_offline = False

    def __init__(self, suite: Suite, overrides: Mapping[str, Json], path: Path) -> None:
        super().__init__(suite, overrides)
        self.name = name_of(suite, path)
        self._path = path
        self._test_run: RecordableTest | None = None

    def key_of(self, test: Test | None) -> SectionKey:
        return (
            (self.name, self.mask_name(test.name), test.cell.label if test.cell else "")
            if test
            else (self.name, "", "")
        )

    @property
    def _current(self) -> SectionKey:
        """Until a test has reached its server, requests are those of a start-up."""
        return self.key_of(self._test_run.test if self._test_run and self._test_run.has_connected else None)

    async def _answer(self, request: UpstreamRequest, data: bytes) -> JsonObject:
        raise NotImplementedError

    def _fail_the_test(self, explain: Callable[[], str]) -> None:
        assert self.other_hosts is not None
        if len(self.other_hosts.problems) < _MOST_PROBLEMS:
            self.other_hosts.problems.append(explain())

    def _make_stubs(self) -> None:
        super()._make_stubs()
        for stub in self.all_stubs:
            stub.upstream = self._answer

    def _with_stubs(self, server: Server, plan: ServerPlan) -> Server:
        if not server.command:
            raise StartError(f"{plan.place}: a cassette needs a server that mcproof starts, and this has no `command`")
        if self.is_offline and server.auth.client_id:
            raise StartError(f"{plan.place}: `auth.client_id` needs the network, which a replay does not use")
        # The sandbox does not protect the real API, so it opens no tool.
        return sandboxed(super()._with_stubs(server, plan), opens_every_tool=False, is_cached=self.is_offline)

    @contextmanager
    def running(self, test_run: RecordableTest, result: Result) -> Iterator[None]:
        if block := next((block for step in test_run.test.all_steps() for block in step.blocks), None):
            raise Skipped(f"`{block.technique.key}` makes calls of its own, which a cassette does not hold")
        if key := test_run.test.key_for_files():
            raise Skipped(f"`{key}` cannot see what a server writes, since a cassette needs it in a sandbox")
        self._test_run = test_run
        try:
            yield
        finally:
            self._test_run = None


class LiveInteraction(NamedTuple):
    """An interaction with the real API, with its secrets."""

    interaction: Interaction
    request_headers: Mapping[str, str]
    #: The API's address, if that is on loopback.
    local_host: str


class CassetteRecorder(_Environment):
    def __init__(self, suite: Suite, overrides: Mapping[str, Json], path: Path) -> None:
        super().__init__(suite, overrides, path)
        #: For each run of each test. Its result is final only once the suite has ended.
        self.runs: list[tuple[RecordableTest, Result, list[LiveInteraction]]] = []
        self.at_start_up: list[LiveInteraction] = []
        self._trusted: set[str | None] = {None}
        self._tls = ssl.create_default_context()
        #: How many more bytes of interactions may be kept.
        self._room = ROOM

    def _with_stubs(self, server: Server, plan: ServerPlan) -> Server:
        """Trust the certificates that the server would."""
        for file in {server.env.get(name, os.environ.get(name)) for name in TRUST_VARIABLES} - self._trusted:
            self._trusted.add(file)
            with suppress(OSError):
                self._tls.load_verify_locations((server.cwd or Path()) / str(file))
        return super()._with_stubs(server, plan)

    @contextmanager
    def running(self, test_run: RecordableTest, result: Result) -> Iterator[None]:
        with super().running(test_run, result):
            self.runs.append((test_run, result, []))
            yield

    async def _answer(self, request: UpstreamRequest, data: bytes) -> JsonObject:
        section = self.runs[-1][2] if self._current[1] else self.at_start_up
        try:
            route = await self._forward(request, data)
        except NETWORK_ERRORS as error:
            cause = describe(error)
            self._fail_the_test(lambda: f"the real API gave no answer to {fence(str(request))}: {fence(cause)}")
            return {"fault": "reset"}
        self._room -= weight(request) + len(route["body"])
        interaction = Interaction(request_of(request, data), response_of(route))
        for secret, name in secrets_in(interaction, request.headers):
            self.on_secret(secret, name)
        section.append(LiveInteraction(interaction, request.headers, request.host * is_on_loopback(request)))
        return route

    async def _forward(self, request: UpstreamRequest, data: bytes) -> JsonObject:
        """Both bodies are passed on uncompressed. A redirect is left to the server."""
        if len(data) >= LARGEST_BODY:
            raise ValueError(_TOO_LARGE)
        if self._room < 0:
            raise ValueError(f"it was not asked, as a cassette holds about {ROOM >> 20} MB for a suite")
        url = URL(request.url, encoded=True)
        headers = {name: value for name, value in request.headers.items() if name not in _OF_ONE_HOP}
        headers["accept-encoding"] = "gzip, deflate"
        async with (
            aiohttp.ClientSession(skip_auto_headers=("Content-Type", "User-Agent", "Accept")) as session,
            session.request(
                request.method,
                url,
                headers=headers,
                data=data or None,
                allow_redirects=False,
                ssl=self._tls,
                proxy=proxy_for(url),
            ) as reply,
        ):
            body = await read_body(reply, LARGEST_BODY - 1)
        if len(body) >= LARGEST_BODY:
            raise ValueError(_TOO_LARGE)
        names = {name.lower() for name in reply.headers} - {*_OF_ONE_HOP, "set-cookie"}
        return {
            "status": reply.status,
            "headers": {name: ", ".join(reply.headers.getall(name)) for name in names},
            "cookies": reply.headers.getall("set-cookie", []),
            "body": body,
        }


class CassettePlayer(_Environment):
    is_offline = True

    def __init__(self, suite: Suite, overrides: Mapping[str, Json], path: Path, cassette: Cassette) -> None:
        super().__init__(suite, overrides, path)
        self.command_prefix = (shutil.which("bwrap") or "bwrap", "--dev-bind", "/", "/", "--unshare-net", "--")
        self.outside = _offline
        self._sections = {key: each for key, each in cassette.items() if key[0] == self.name}
        self._used: set[Interaction] = set()
        #: What this test's requests had in the place of each varying value.
        self._values: dict[str, str] = {}

    @contextmanager
    def running(self, test_run: RecordableTest, result: Result) -> Iterator[None]:
        self._used, self._values = set(), {}
        with super().running(test_run, result):
            yield

    def _candidates(self, request: UpstreamRequest) -> Iterator[Interaction]:
        """A read may be repeated, as in polling, or may have been cached since a test that is not run now."""
        own, at_start_up = self._sections.get(self._current, []), self._sections.get(self.key_of(None), [])
        yield from (each for each in own if each not in self._used)
        path = request.path
        is_a_read = request.method in ("GET", "HEAD", "OPTIONS") or (
            request.method == "POST" and (is_a_sign_in(path) or is_a_query(path, request.json))
        )
        yield from reversed(own) if is_a_read else ()
        yield from at_start_up
        yield from (each for section in self._sections.values() for each in section) if is_a_read else ()

    async def _answer(self, request: UpstreamRequest, data: bytes) -> JsonObject:
        sent, reveal = request_of(request, data), self._aliases.reveal
        for interaction in self._candidates(request):
            values = {"host": request.host}
            if fits(reveal(interaction.request), sent, values):
                self._used.add(interaction)
                self._values |= values
                response = dict(interaction.response)
                binary = {"body": response.pop("base64")} if "base64" in response else {}
                return filled(self._with_secrets.reveal(response), self._values) | binary
        self._fail_the_test(lambda: self._why_unanswered(sent))
        return {"status": 501, "json": {"error": f"{self._path} has no answer to {request.method} {request.path}"}}

    def _why_unanswered(self, sent: JsonObject) -> str:
        own, shown = self._sections.get(self._current, []), _one_line(sent)

        def likeness(each: Interaction) -> float:
            recorded = _one_line(self._aliases.reveal(each.request))
            return SequenceMatcher(None, shown[:500], recorded[:500]).ratio() + 0.1 * (each in own)

        if any(fits(self._aliases.reveal(each.request), sent, {}) for each in own):
            return f"the server sent {fence(shown)} more often than it did when {self._path} was recorded"
        nearest = max((each for section in self._sections.values() for each in section), key=likeness, default=None)
        message = f"the server sent {fence(shown)}, which {self._path} does not have for this test"
        if nearest is None or nearest.place is None:
            return f"{message}. It has nothing for the suite {self.name}"
        at = first_difference(self._aliases.reveal(nearest.request), sent)
        how = f"differs at {fence(show_path(at))}" if at else "belongs to another test"
        return f"{message}. The nearest {how}: {fence(_one_line(nearest.request))} ({self._path}:{nearest.place.line})"

    @cached_property
    def _aliases(self) -> Aliases:
        """These know no secret, so that any key fits where one was recorded."""
        return aliases_of(self, {})

    @cached_property
    def _with_secrets(self) -> Aliases:
        return aliases_of(self, self.secrets().names)


def _one_line(request: JsonObject) -> str:
    rest = (f"{key} {compact(value)}" for key, value in request.items() if key not in ("method", "url"))
    return " ".join([request["method"], request["url"], *rest])


def _offline(kind: str, request: Json, live: Callable[[], Awaitable[Json]]) -> Awaitable[Json]:
    if kind == "model":
        raise Skipped("its model needs the network, which a replay does not use")
    return live()
