"""`mcproof load`"""

import os
import re
import sys
from dataclasses import replace
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    ServerCommand,
    dry_run_option,
    min_succeeded_option,
    parse_arguments,
    positive,
    privacy_of,
    report_options,
    seconds,
    seed_option,
    server_options,
    tool_options,
)
from mcproof.cli.output import Destinations, show_progress
from mcproof.cli.servers import one_server_of
from mcproof.config.hosts import checked_headers
from mcproof.model.server import INSECURE, is_confidential
from mcproof.model.text import SECONDS_IN
from mcproof.model.values import JsonObject


def _limit(text: str) -> tuple[int, float]:
    allowance, _, per = text.partition("/")
    if not re.fullmatch(r"[1-9]\d{0,5}", allowance.strip()) or not per:
        raise ValueError(f"{text} is not an allowance such as 100/1m.")
    return int(allowance), seconds(f"1{per}" if per in SECONDS_IN else per)


def _calls(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, JsonObject | None]]:
    parts = [value.partition("=") for value in values]
    return [(name, parse_arguments(ctx, param, text) if equals else None) for name, equals, text in parts]


@click.command("load", cls=ServerCommand)
@click.option("--call", metavar="TOOL[=JSON]", multiple=True, callback=_calls, help="Call this tool. Repeats.")
@click.option("--rate", type=positive, metavar="N", help="Start N calls a second, however slow the answers.")
@click.option("--concurrency", type=click.IntRange(1, 10_000), metavar="N", help="Calls in flight.  [default: 4]")
@click.option(
    "--duration", type=seconds, default="10s", metavar="SECONDS", show_default=True, help="Start calls for this long."
)
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop sooner, after N calls.")
@click.option("--warmup", type=seconds, metavar="SECONDS", help="First run this long without measuring.")
@click.option("--expect", metavar="LIMIT", multiple=True, help="Fail unless a measure is like 'p95_ms<200'.")
@click.option("--rate-limit", type=_limit, metavar="N/TIME", help="Check this allowance, such as 100/1m.")
@click.option(
    "--other-header", metavar="'NAME: VALUE'", multiple=True, help="A second identity, which must still be served."
)
@click.option("--other-token-env", metavar="NAME", help="The variable that holds that identity's bearer token.")
@server_options
@tool_options
@dry_run_option
@min_succeeded_option("tools have a successful call")
@seed_option
@report_options
def load_command(**options: Any) -> None:
    """Measure a server under load. Unasked, it calls only tools marked read-only and closed to the outside world.

    \b
      mcproof load -- python server.py
      mcproof load --call 'search={"q": "owls"}' --rate 50 --expect 'p95_ms<200' -- python server.py
      mcproof load --rate-limit 100/1m --other-token-env BOB --bearer-token-env ALICE http://localhost:8000/mcp
    """
    from mcproof.features.load.driver import Limit, Pace
    from mcproof.features.load.run import LoadOptions, load

    _check_together(options)
    server, destinations = one_server_of(options), Destinations(options)
    if server.is_local and options["rate"] and not options["rate_limit"]:
        # The schedule sets the pace. Spacing the calls out as well would keep late ones from catching up.
        server = replace(server, policy=replace(server.policy, rate=None))
    if options["rate_limit"] and server.url is None:
        raise click.UsageError("--rate-limit needs a URL, since stdio has no 429.")
    settings = LoadOptions(
        calls=options["call"],
        pace=Pace(
            **{key: options[key] for key in ("rate", "concurrency", "duration", "count", "warmup") if options[key]}
        ),
        expect=options["expect"],
        rate_limit=options["rate_limit"] and Limit(*options["rate_limit"]),
        other=_other_headers(options, server.url or ""),
        dry_run=options["dry_run"],
        min_succeeded=options["min_succeeded"],
        privacy=privacy_of(options),
        seed=options["seed"],
        on_progress=show_progress,
    )
    with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
        sys.exit(destinations.deliver(run(load(server, settings))))


def _check_together(options: dict[str, Any]) -> None:
    if options["rate_limit"] and (options["count"] or options["warmup"] or len(options["call"]) > 1):
        raise click.UsageError(
            "--rate-limit repeats one call until it is refused: no --count, --warmup or more --call."
        )
    if not options["rate_limit"] and (options["other_header"] or options["other_token_env"]):
        raise click.UsageError("--other-header and --other-token-env go with --rate-limit.")
    if options["call"] and (options["tools"] or options["skip_tools"]):
        raise click.UsageError("--call names the tools, so it cannot go with --tools or --skip-tools.")


def _other_headers(options: dict[str, Any], url: str) -> dict[str, str]:
    written = list(options["other_header"])
    if options["other_token_env"] is not None:
        if not (token := os.environ.get(options["other_token_env"], "").strip()):
            raise click.UsageError("--other-token-env takes the name of a variable, and that one is empty or not set.")
        # A suite's URL may not be known until the suite is set up.
        if url != "http://" and not is_confidential(url):
            raise click.UsageError(f"--other-token-env: {INSECURE}.")
        written.append(f"Authorization: Bearer {token}")
    try:
        return checked_headers(written)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
