"""`mcproof init`"""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import FILE, ServerCommand, policy_options, server_options
from mcproof.cli.output import conclude, show
from mcproof.cli.servers import one_server_of
from mcproof.display.terminal import escape
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text, write_atomically
from mcproof.model.results import DEFAULT_SEED
from mcproof.model.server import Policy, Server
from mcproof.model.text import count, series
from mcproof.sandbox import is_the_default


def _refuse_to_overwrite(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise UsageError(f"{path} already exists, and was left as it is. Name another file with --output.")


def _server_of(options: dict[str, Any]) -> Server:
    if (server := one_server_of(options)).provider is not None:
        raise UsageError("That server is in a suite already. Name it by its command or URL.")
    return server


@click.command("init", cls=ServerCommand)
@server_options
@policy_options
@click.option(
    "--sandbox/--no-sandbox", default=None, help="Start the command only in a sandbox.  [default: with --openapi]"
)
@click.option("--openapi", type=FILE, help="Describes the API behind the server, for a stub in the suite.")
@click.option("-o", "--output", type=FILE, default="mcproof.yml", show_default=True, help="The file to write.")
@click.option("--from", "recording", type=FILE, help="Make the tests from this recording, and call nothing.")
def init_command(output: Path, recording: Path | None, openapi: Path | None, **options: Any) -> None:
    """Look at a server, and write a suite that passes. Unasked, it calls only tools marked read-only.

    \b
      mcproof init -- python server.py
      mcproof init --openapi openapi.yml --env API_KEY=dummy-key -- python server.py
      mcproof init --from session.jsonl
    """
    from mcproof.engine.handle import cleaning_scratch
    from mcproof.features.authoring.starter import Starter, survey, with_a_folder_for_files
    from mcproof.model.results import NOT_READ_ONLY

    _refuse_to_overwrite(output)
    if recording is not None and openapi is not None:
        raise click.UsageError("--openapi needs to call the server, and --from calls nothing. Give one of them.")
    if recording is not None:
        _from_recording(recording, output, options)
        return
    server, api, no_sandbox = _server_of(options), None, ""
    if openapi is not None:
        from mcproof.features.authoring.api_stubs import ApiStubs
        from mcproof.sandbox.canary import why_no_sandbox

        api = ApiStubs(openapi)
        if options["sandbox"] is None and server.command and is_the_default():
            no_sandbox = run(why_no_sandbox())
            server = replace(server, sandbox=not no_sandbox)
    with cleaning_scratch(server.policy.scratch):
        server = server if api else with_a_folder_for_files(server, output)
        found, look = run(survey(server, DEFAULT_SEED, api))
    if found is None:
        sys.exit(conclude(look, failed=True))
    if api is not None:
        api.require_a_request(has_called_all=server.sandbox or server.policy.allow_writes)
    starter = Starter(server, found, output, api)
    text = starter.text()
    _refuse_to_overwrite(output)
    write_atomically(output, text, read_text)
    unfinished = sum(bool(sample.problem) for sample in found.samples)
    lines = [f"Wrote {output} with {count(len(found.samples) + len(found.scenarios) - unfinished + 1, 'test')}."]
    if unfinished:
        lines.append(f"Its comments hold {count(unfinished, 'more test')} to finish by hand.")
    if any(NOT_READ_ONLY in sample.problem for sample in found.samples):
        lines.append("Tools not marked read-only were not called. --read-only GLOB or --allow-writes includes them.")
    if no_sandbox:
        lines.append(f"There is no sandbox, in which every tool could be called: {no_sandbox}")
    _conclude(lines, output, found.broken_rules, starter.variables_to_set)
    if api is not None:
        show(f"Then make its API fail: mcproof run --faults {shlex.quote(str(output))}\n")


def _from_recording(recording: Path, output: Path, options: dict[str, Any]) -> None:
    from mcproof.features.authoring.from_recording import RecordedSuite

    # Alone, --server names one of the recording's servers.
    is_named = options["target"] or options["server_command"] is not None or options["servers_from"]
    server = _server_of({**options, "server": options["servers_from"] and options["server"]}) if is_named else None
    policy = Policy(**{key: options[key] for key in vars(Policy()) if options.get(key)})
    suite = RecordedSuite(recording, options["server"], output, server, policy)
    write_atomically(output, suite.text(), read_text)
    lines = [f"Wrote {output} with {count(suite.tests, 'test')}."]
    if suite.held_back:
        lines.append(
            f"It skips {count(suite.held_back, 'test')}, since running it would call tools again that may change "
            "things. --read-only GLOB or --allow-writes includes them."
        )
    _conclude(lines, output, suite.broken_rules, suite.variables_to_set)


def _conclude(lines: list[str], output: Path, broken_rules: list[str], variables: list[str]) -> None:
    if broken_rules:
        broken = f"the server breaks {series(broken_rules)} outside any one call. `mcproof check` shows how."
        lines.append(escape(f"The suite will fail until this is fixed: {broken}"))
    if waivers := len(re.findall(r"^ +waive:", read_text(output), re.MULTILINE)):
        lines.append(f"A rule that its call breaks is waived in {count(waivers, 'test')}. `mcproof check` shows how.")
    if variables:
        lines.append(f"Variables stand for what may be secret: set {series(variables)}, in the environment or in .env.")
    command = [*(f"{name}=..." for name in variables), "mcproof run", shlex.quote(str(output))]
    show("\n".join([*lines, f"Run it with: {' '.join(command)}"]) + "\n")
