"""The command line. Each command parses its options, calls a feature, and prints.

Commands import the engine inside their functions, so that `--help` loads almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from mcproof import __version__
from mcproof.cli.menu import COMMANDS, MENU

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if not ctx.resilient_parsing:
                from mcproof.model.text import did_you_mean

                ctx.fail(f"There is no command `{cmd_name}`.{did_you_mean(cmd_name, COMMANDS)}")
            return None
        module = import_module(f"mcproof.cli.{COMMANDS[cmd_name].module}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS)) + 2
        for purpose, entries in MENU.items():
            with formatter.section(purpose):
                for name, _, summary, example in entries:
                    formatter.write(f"  {name:<{width}}{summary}\n")
                    formatter.write(f"  {'':<{width}}  $ mcproof {name} {example}".rstrip() + "\n")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [name for name in self.list_commands(ctx) if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name].summary) for name in names), *options]

    def invoke(self, ctx: click.Context) -> Any:
        from mcproof.cli.claims import claim_redirected_stdout
        from mcproof.cli.output import complain
        from mcproof.model.errors import McproofError, NothingSelected
        from mcproof.model.files import tracking_claims
        from mcproof.model.results import ExitStatus

        try:
            with tracking_claims():
                claim_redirected_stdout()
                return super().invoke(ctx)
        except NothingSelected as reason:
            complain(str(reason), "INCOMPLETE ")
            ctx.exit(ExitStatus.NOTHING_SELECTED)
        except McproofError as error:
            complain(str(error))
            ctx.exit(ExitStatus.USAGE)
        except KeyboardInterrupt:
            ctx.exit(ExitStatus.INTERRUPTED)


@click.group(
    "mcproof",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`mcproof COMMAND --help` says more.",
)
@click.version_option(__version__, message="mcproof %(version)s")
def main() -> None:
    """Test a Model Context Protocol server from outside."""
