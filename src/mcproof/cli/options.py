"""The options, value types and command classes that several commands share."""

import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from mcproof.cli.claims import ClaimedFile
from mcproof.model.paths import parse_path
from mcproof.model.protocol import REVISIONS
from mcproof.model.results import DEFAULT_SEED, checked_minimum, parse_shard
from mcproof.model.text import SECONDS_IN
from mcproof.model.values import JsonObject
from mcproof.report import REPORTERS

if TYPE_CHECKING:
    from mcproof.api import Privacy
    from mcproof.features.line_coverage.measure import LineMeter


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


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError("a variable is written NAME=VALUE")
    return name, value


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


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def parse_arguments(ctx: click.Context, param: click.Parameter, text: str) -> JsonObject:
    try:
        arguments = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""{error}. Write it like '{{"city": "Oslo"}}'.""") from None
    if not isinstance(arguments, dict):
        raise click.BadParameter("it must be a JSON object.")
    return arguments


def _given_arguments(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    try:
        return dict(map(assignment, texts))
    except ValueError:
        raise click.BadParameter("write it as NAME=VALUE or TOOL.NAME=VALUE.") from None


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


class FilesThenServer(ServerCommand):
    """A command whose positional arguments are its own, up to a `--`. Those after it are `options["command"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[: cut + 1])
        ctx.params["command"] = tuple(args[cut + 1 :])
        return rest


_CREDENTIAL_OPTIONS = (
    _secret("bearer-token", "The variable that holds a bearer token."),
    click.option("--client-id", metavar="ID", help="The client ID for OAuth client credentials."),
    _secret("client-secret", "The variable that holds the client secret."),
    click.option("--scope", metavar="'A B'", help="The scopes to ask for.  [default: the server's]"),
    click.option("--issuer", metavar="URL", help="Use no other authorization server."),
)
_AUTH_PROBE_OPTIONS = (
    _secret("expired-token", "An expired token, which must get 401."),
    _secret("wrong-audience-token", "A token for another server, which must get 401."),
    _secret("narrow-token", "A token with too little scope, which must get 403."),
    click.option("--near-miss", is_flag=True, help="Try the real token with one character changed."),
)


server_options = group(
    click.argument("target", nargs=-1, metavar="[URL | -- COMMAND ARG...]", shell_complete=click.Path().shell_complete),
    click.option("--server-command", metavar="LINE", help="The server's command, as one string."),
    click.option("--servers-from", "--config", type=FILE, help="Take servers from a suite or a host's file."),
    click.option("--server", metavar="NAME", help="One server of that file, or of the suite here."),
    click.option("--env", metavar="K=V", multiple=True, help="Set an environment variable for the server."),
    click.option("--cwd", type=FOLDER, help="Start the server in this folder."),
    click.option("-H", "--header", metavar="'NAME: VALUE'", multiple=True, help="Send an HTTP header."),
    *_CREDENTIAL_OPTIONS,
    click.option("--ca-cert", type=FILE, help="Trust the TLS certificates in this file."),
    click.option("--proxy", metavar="URL", help="Use this proxy, not the environment's."),
    click.option(
        "--protocol",
        type=click.Choice(REVISIONS),
        metavar="REVISION",
        help="The protocol revision.  [default: detected]",
    ),
    click.option("--timeout", type=seconds, metavar="SECONDS", help="The timeout of a request.  [default: 10]"),
    click.option("--start-timeout", type=seconds, metavar="SECONDS", help="The timeout of start-up.  [default: 60]"),
    click.option("--scratch", type=FOLDER, help="A folder for test files, and the server's only root."),
)


def _start_debugging(ctx: click.Context, param: click.Parameter, is_on: bool) -> bool:
    if is_on:
        from mcproof.cli.output import say
        from mcproof.wire.debug import lifts_timeouts, streaming

        ctx.with_resource(streaming(say, lift_timeouts=lifts_timeouts or param.name == "debug"))
    return is_on


debug_option = click.option(
    "--debug", is_flag=True, callback=_start_debugging, help="Lift time-outs, and stream traffic and stderr."
)
traffic_option = click.option(
    "-v", "--verbose", is_flag=True, callback=_start_debugging, help="Show the traffic, stderr, warnings and notes."
)

sandbox_option = click.option("--sandbox", is_flag=True, help="Start the command only in a sandbox.")

max_calls_option = click.option(
    "--max-calls", type=click.IntRange(1), metavar="N", help="The most calls to a server.  [default: 200 if remote]"
)
rate_option = click.option("--rate", type=positive, metavar="N", help="Calls a second.  [default: 5 if remote]")
dry_run_option = click.option("--dry-run", is_flag=True, help="Print which tools would be called, and call none.")
seed_option = click.option(
    "--seed", type=int, default=DEFAULT_SEED, show_default=True, help="The seed of generated values."
)

tool_options = group(
    globs("--read-only", "Vouch that these unmarked tools only read."),
    click.option("--allow-writes", is_flag=True, help="The server is disposable: call any tool."),
    globs("--tools", "Call only these tools."),
    globs("--skip-tools", "Never call these tools."),
    click.option(
        "--arg",
        "arguments",
        metavar="[TOOL.]NAME=VALUE",
        multiple=True,
        callback=_given_arguments,
        help="A value for a parameter, of any tool or of one.",
    ),
    max_calls_option,
)

policy_options = group(
    tool_options,
    click.option("--allow-disruptive", is_flag=True, help="Send a remote server the probes that may end it."),
    rate_option,
    *_AUTH_PROBE_OPTIONS,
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


format_options = group(
    click.option("--json", "as_json", is_flag=True, help="Print the JSON report, alone."),
    click.option(
        "--reporter",
        metavar="KIND[=FILE]",
        multiple=True,
        shell_complete=lambda _ctx, _param, start: [kind for kind in REPORTERS if kind.startswith(start)],
        help=f"{', '.join(REPORTERS)}. Repeats.",
    ),
    click.option(
        "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="The file for a single reporter."
    ),
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
    click.option("-v", "--verbose", count=True, help="Show notes and all evidence; -vv, every result."),
)

report_options = group(
    format_options,
    redact_option,
    click.option("--no-bodies", is_flag=True, help="Keep replies and stderr out of reports."),
)


catalog_option = click.option(
    "--catalog", type=FILE, help="A saved catalog, in place of a server. A .json file needs no flag."
)


def privacy_of(options: dict[str, Any]) -> "Privacy":
    from mcproof.redaction.results import Privacy

    try:
        return Privacy(tuple(map(parse_path, options["redact"])), bodies=not options.get("no_bodies"))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--redact") from None


line_coverage_options = group(
    click.option("--line-coverage", is_flag=True, help="Report the lines reached in a Python or Node server."),
    click.option(
        "--min-lines",
        type=click.FloatRange(0, 100),
        metavar="PERCENT",
        help="Fail if a smaller share of the lines is reached.",
    ),
    click.option(
        "--lines-dir",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Write .coverage or lcov.info here.  [default: .]",
    ),
)


def line_meter(options: dict[str, Any]) -> "LineMeter | None":
    """Each of the options turns line coverage on."""
    if not options["line_coverage"] and options["min_lines"] is None and options["lines_dir"] is None:
        return None
    if not (options["min_lines"] or 0) >= 0:
        raise click.BadParameter("nan is not a number.", param_hint="--min-lines")
    from mcproof.features.line_coverage.measure import LineMeter

    return LineMeter(options["lines_dir"] or Path(), options["min_lines"], options["shard"])
