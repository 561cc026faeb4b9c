"""`mcproof explain` and `completion`."""

import sys
from fnmatch import fnmatchcase

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from mcproof.cli.output import show, view_for
from mcproof.model.errors import UsageError
from mcproof.model.text import did_you_mean

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("explain")
@click.argument("rule", default="*")
@click.option("--markdown", is_flag=True, help="Print the rules as a Markdown page.")
def explain_command(rule: str, markdown: bool) -> None:
    """Say what a rule means, and how to meet it. With a glob, or with no rule, list rules.

    It also knows the other ids in reports, such as coverage.floor and diff.removed.

    \b
      mcproof explain tools.structured-conforms
      mcproof explain 'jsonrpc.*'
    """
    from mcproof.report.explain import render_markdown, render_rule, render_rules
    from mcproof.rules import RULES

    found = [RULES[id] for id in sorted(RULES) if fnmatchcase(id.lower(), rule.lower())]
    if not found:
        show(_explain_other(rule, list(RULES)))
    elif markdown:
        show(render_markdown(found))
    else:
        show(render_rule(found[0], view_for(sys.stdout)) if len(found) == 1 else render_rules(found))


def _explain_other(glob: str, rules: list[str]) -> str:
    from mcproof.report.explain import OTHERS, render_other

    found = [other for id, other in sorted(OTHERS.items()) if fnmatchcase(id, glob.lower())]
    if not found and "::" in glob:
        raise UsageError(f"That is the id of a test, not of a rule. Its file is {glob.partition('::')[0]}.")
    if not found:
        hint = did_you_mean(glob, [*rules, *OTHERS]) or " `mcproof explain` lists them."
        raise UsageError(f"There is no rule `{glob}`.{hint}")
    return "\n".join(render_other(other, view_for(sys.stdout)) for other in found)


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion_command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in a shell.

    \b
      eval "$(mcproof completion bash)"    # in ~/.bashrc
      eval "$(mcproof completion zsh)"     # in ~/.zshrc, after compinit
      mcproof completion fish > ~/.config/fish/completions/mcproof.fish
    """
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "mcproof", "_MCPROOF_COMPLETE").source())
