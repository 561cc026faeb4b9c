"""The options that several commands share, and what they amount to."""

import math
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from mcproof.cli.claims import ClaimedFile, claim_server, claim_suite
from mcproof.model.completeness import checked_minimum
from mcproof.model.protocol import REVISIONS
from mcproof.model.results import DEFAULT_SEED, parse_shard
from mcproof.model.text import SECONDS_IN

if TYPE_CHECKING:
    from mcproof.api import Privacy, Server
    from mcproof.engine.environment import Adjust
    from mcproof.engine.plan import Suite


_OF_AUTH = (
    *("client_id", "client_secret", "scope", "issuer"),
    *("expired_token", "wrong_audience_token", "narrow_token", "near_miss"),
)


def _secret(flag: str, help: str) -> Callable[[Any], Any]:
    def read(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
        if name is None:
            return None
        value = os.environ.get(name, "").strip()
        if not value:
            # What was given is not shown, as it may be the secret itself.
            raise click.BadParameter("it takes the name of a variable, and that one is empty or not set.")
        if re.search(r"[\r\n]", value):
            raise click.BadParameter(f"the value of {name} has a line break in it.")
        return value

    return click.option(f"--{flag}-env", flag.replace("-", "_"), metavar="NAME", callback=read, help=help)


OPTIONS = (
    _secret("bearer-token", "The variable that holds a bearer token."),
    click.option("--client-id", metavar="ID", help="An OAuth client to get tokens as."),
    _secret("client-secret", "The variable that holds its secret."),
    click.option("--scope", metavar="'A B'", help="The scopes to ask for.  [default: the server's]"),
    click.option("--issuer", metavar="URL", help="Use no other authorization server."),
)
PROBE_OPTIONS = (
    _secret("expired-token", "A token that must draw 401."),
    _secret("wrong-audience-token", "A token for another server, which must too."),
    _secret("narrow-token", "A token with too little scope, which must draw 403."),
    click.option("--near-miss", is_flag=True, help="Try the real token with one character changed."),
)


def are_given(options: dict[str, Any]) -> bool:
    return any(options.get(key) for key in (*_OF_AUTH, "bearer_token"))


def with_credentials(server: "Server", options: dict[str, Any], *, signs_in: bool) -> "Server":
    """Raises ValueError."""
    from mcproof.model.server import INSECURE, is_confidential

    given, token = {key: options[key] for key in _OF_AUTH if options.get(key)}, options.get("bearer_token")
    if not are_given(options):
        return server
    if server.url is None:
        raise ValueError("Tokens and OAuth are for a URL. A command takes its credentials from --env.")
    auth, headers = replace(server.auth, **given), dict(server.headers)
    if token and "client_id" in given:
        raise ValueError("Give --bearer-token-env or --client-id, not both.")
    if bool(auth.client_id) != bool(auth.client_secret) and not (signs_in and auth.client_id):
        raise ValueError("--client-id and --client-secret-env go together.")
    # A suite's URL may not be known until the suite is set up.
    if server.url != "http://" and not is_confidential(server.url):
        raise ValueError(f"{server.address}: {INSECURE}")
    if token or "client_id" in given:
        headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return replace(server, auth=auth, headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}))


_Function = TypeVar("_Function", bound=Callable[..., Any])
_Decorator = Callable[[Any], Any]

#: A file that the command reads, one that it replaces, and one that it reads and writes again.
FILE, OUTPUT, UPDATED = ClaimedFile(), ClaimedFile(writes=True), ClaimedFile(updates=True)
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


def positive(text: str) -> float:
    """A click type. Unlike FloatRange, it refuses `nan` and `inf`."""
    number = float(text) if re.fullmatch(r"[\d.]+(e-?\d+)?", text) and text.count(".") < 2 else 0
    if not 0 < number < math.inf:
        raise ValueError(f"{text} is not a number above zero.")
    return number


def seconds(text: str) -> float:
    """A click type for a time, which may have a unit as it does in a suite."""
    match = re.fullmatch(r"(.*?) ?(ms|s|m|h|)", text.strip(), re.DOTALL)
    assert match is not None
    try:
        return positive(match[1]) * SECONDS_IN[match[2] or "s"]
    except ValueError:
        raise ValueError(f"{text} is not a time such as 30, 500ms or 2m.") from None


def percent(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?%?", text) or float(text.rstrip("%")) > 100:
        raise ValueError(f"{text} is not a percentage from 0 to 100.")
    return float(text.rstrip("%"))


def group(*decorators: _Decorator) -> Callable[[_Function], _Function]:
    def apply(function: _Function) -> _Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def globs(flag: str, help: str) -> _Decorator:
    """An option that repeats, and that also takes several values with commas between."""

    def split(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(part.strip() for value in values for part in value.split(",") if part.strip() or not value)

    return click.option(flag, metavar="GLOB", multiple=True, callback=split, help=help)


class ServerCommand(click.Command):
    """A command whose last arguments name a server."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.NoSuchOption as error:
            if "--" in args:
                raise
            hint = "If it is the server's, put `--` before the server's command."
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The command's own options come first, apart from the many that all such commands have."""
        shared = {param.name for param in click.command()(server_options(lambda: None)).params}
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for title, is_shared in (("Options", False), ("Reaching the server", True)):
            params = [param for param in options if (param.name in shared) == is_shared]
            with formatter.section(title):
                formatter.write_dl([row for param in params if (row := param.get_help_record(ctx))])


server_options = group(
    click.argument("target", nargs=-1, metavar="[URL | -- COMMAND ARG...]", shell_complete=click.Path().shell_complete),
    click.option("--server-command", metavar="LINE", help="The server's command, as one string."),
    click.option("--servers-from", "--config", type=FILE, help="A suite, or a host's JSON file of servers."),
    click.option("--server", metavar="NAME", help="One server of that file, or of the suite here."),
    click.option("--env", metavar="K=V", multiple=True, help="Set a variable for the server."),
    click.option("--cwd", type=FOLDER, help="Start the server in this folder."),
    click.option("-H", "--header", metavar="'NAME: VALUE'", multiple=True, help="Send an HTTP header."),
    *OPTIONS,
    click.option("--ca-cert", type=FILE, help="Trust the TLS certificates in this file."),
    click.option("--proxy", metavar="URL", help="Use this proxy, not the environment's."),
    click.option(
        "--protocol", type=click.Choice(REVISIONS), metavar="REVISION", help="The one to speak.  [default: find out]"
    ),
    click.option("--timeout", type=seconds, metavar="SECONDS", help="For a request.  [default: 10]"),
    click.option("--start-timeout", type=seconds, metavar="SECONDS", help="For start-up.  [default: 60]"),
    click.option("--scratch", type=FOLDER, help="A folder that the server may use: our only root."),
)

max_calls_option = click.option(
    "--max-calls", type=click.IntRange(1), metavar="N", help="The most to send a server.  [default: 200 if remote]"
)
seed_option = click.option("--seed", type=int, default=DEFAULT_SEED, show_default=True, help="For generated values.")

tool_options = group(
    globs("--read-only", "Vouch that these unmarked tools only read."),
    click.option("--allow-writes", is_flag=True, help="The server is disposable: call any tool."),
    globs("--tools", "Call only these tools."),
    globs("--skip-tools", "Never call these tools."),
    max_calls_option,
)

policy_options = group(
    tool_options,
    click.option("--allow-disruptive", is_flag=True, help="Send a remote server the probes that may end it."),
    click.option("--rate", type=positive, metavar="N", help="Calls a second.  [default: 5 if remote]"),
    *PROBE_OPTIONS,
)

rule_options = group(globs("--only", "Report only these rules."), globs("--ignore", "Do not report these rules."))

suite_options = group(
    click.argument("paths", nargs=-1, type=click.Path(path_type=Path)),
    click.option("--config", type=FILE, multiple=True, help="A suite, as mcptest names it."),
    click.option("--var", metavar="NAME=VALUE", multiple=True, help="Set a variable, over the suite's own."),
)

shard_option = click.option("--shard", type=parse_shard, metavar="I/N", help="Do only this share of the work.")


def min_succeeded_option(things: str) -> _Decorator:
    return click.option(
        "--min-succeeded",
        metavar="N[%]",
        callback=lambda _ctx, _param, text: checked_minimum(text),
        help=f"Exit 7 unless so many {things}. 0 asks for none.  [default: 1]",
    )


redact_option = click.option("--redact", metavar="PATH", multiple=True, help="Mask this part of each message.")


def privacy_of(options: dict[str, Any]) -> "Privacy":
    from mcproof.model.paths import parse_path
    from mcproof.redaction.results import Privacy

    try:
        return Privacy(tuple(map(parse_path, options["redact"])), bodies=not options.get("no_bodies"))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--redact") from None


def suites_of(options: dict[str, Any]) -> list["Suite"]:
    first = str(options["paths"][0]) if options["paths"] else "."
    hint = "This command takes suites, not a server. `mcproof init` writes a suite for a server."
    if re.match(r"https?:[/\\]", first):
        raise click.UsageError(hint)
    if not os.path.exists(first) and shutil.which(first):  # noqa: PTH110
        raise click.UsageError(f"{first}: no such file. {hint}")
    try:
        variables = dict(map(assignment, options["var"]))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--var") from None
    return _load_suites([*options["paths"], *options["config"]], variables)


def _load_suites(paths: list[Path], variables: dict[str, str] | None = None) -> list["Suite"]:
    from mcproof.loader.loading import load_suites

    suites = load_suites(paths, variables)
    for suite in suites:
        claim_suite(suite)
    return suites


def servers_of(options: dict[str, Any], *, signs_in: bool = False) -> list["Server"]:
    from mcproof.config.hosts import checked_headers, checked_url

    def adjust(server: "Server") -> "Server":
        server = replace(
            server,
            env={**server.env, **env},
            headers={**server.headers, **headers},
            policy=replace(server.policy, **{key: options[key] for key in vars(server.policy) if options.get(key)}),
            **{key: value for key, value in given.items() if value},
        )
        return with_credentials(server, options, signs_in=signs_in)

    given = {key: options[key] for key in ("cwd", "ca_cert", "protocol", "timeout", "start_timeout")}
    try:
        env = dict(map(assignment, options["env"]))
        headers = checked_headers(options["header"])
        given["proxy"] = options["proxy"] and checked_url(options["proxy"])
        servers = _named_servers(options, adjust, frozenset(name.lower() for name in (*env, *headers)))
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if (env or options["cwd"]) and not any(server.command for server in servers):
        raise click.UsageError("--env and --cwd are for a server that mcproof starts, not for a URL.")
    if len(servers) > 1 and are_given(options):
        raise click.UsageError("Credentials are for one server. Choose it with --server.")
    if headers and not any(server.url for server in servers):
        raise click.UsageError("-H is for a URL. A command takes its settings from --env.")
    for server in servers:
        claim_server(server)
    return servers


def one_server_of(options: dict[str, Any], *, signs_in: bool = False) -> "Server":
    servers = servers_of(options, signs_in=signs_in)
    if len(servers) > 1:
        raise click.UsageError(f"Choose one with --server: {', '.join(str(server.name) for server in servers)}.")
    return servers[0]


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError("a variable is written NAME=VALUE")
    return name, value


def _named_servers(options: dict[str, Any], adjust: "Adjust", overridden: frozenset[str]) -> list["Server"]:
    from mcproof.config.hosts import checked_command, checked_url, is_url, servers_from
    from mcproof.model.server import Server

    target, line, name, file = (options[key] for key in ("target", "server_command", "server", "servers_from"))
    ways = [bool(target), line is not None, name is not None or file is not None]
    if sum(ways) != 1:
        problem = "Name the server in one way only" if any(ways) else "Name a server"
        raise ValueError(f"{problem}: `-- COMMAND ARG...`, a URL, --server-command, --server or --servers-from.")
    if line is not None:
        return [adjust(Server(command=checked_command(line)))]
    if not target and (file is None or file.suffix in (".yml", ".yaml")):
        return _servers_of_suite(file, name, adjust)
    if not target:
        return list(map(adjust, servers_from(file, name, overridden)))
    if len(target) == 1 and target[0].endswith((".yml", ".yaml", ".json")):
        raise ValueError(f"To take the servers of {target[0]}, write `--servers-from {target[0]}`.")
    if not is_url(target[0]):
        return [adjust(Server(command=target))]
    if len(target) > 1:
        raise ValueError(f"`{target[1]}` cannot follow a URL.")
    return [adjust(Server(url=checked_url(target[0])))]


def _servers_of_suite(file: Path | None, name: str | None, adjust: "Adjust") -> list["Server"]:
    from mcproof.cli.output import complain
    from mcproof.engine.environment import lend
    from mcproof.model.text import did_you_mean

    suites = {server: suite for suite in reversed(_load_suites([file] if file else [])) for server in suite.servers}
    if not suites or (name is not None and name not in suites):
        hint = did_you_mean(name or "", suites) or (f" It has {', '.join(suites)}." if suites else "")
        raise ValueError(f"The suite has no server{f' `{name}`' if name else ''}.{hint}")
    return [lend(suite, server, adjust, complain) for server, suite in suites.items() if name in (None, server)]
