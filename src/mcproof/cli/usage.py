"""`mcproof report --usage`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.output import Destinations, show, view_for
from mcproof.display.terminal import View
from mcproof.features.usage.counts import usage_of
from mcproof.features.usage.text import render
from mcproof.model.files import write_atomically


class UsageDestinations(Destinations):
    """Usage has no verdicts, so it takes only the reporters and options that need none."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        if other := next((kind for kind, _ in self.chosen if kind not in ("text", "json")), None):
            raise click.UsageError(f"--usage is written as text or json, and not as {other}.")
        if options["strict"] or options["min_succeeded"]:
            raise click.UsageError("--usage judges nothing, so it cannot go with --strict or --min-succeeded.")

    def deliver_usage(self, recordings: list[Path]) -> None:
        usage = usage_of(recordings)
        for kind, file in sorted(self.chosen, key=lambda choice: choice[1] is None):
            view = View() if file else view_for(sys.stdout)
            text = json.dumps(usage, indent=2) + "\n" if kind == "json" else render(usage, view)
            if file:
                write_atomically(file, text)
            else:
                show(text)
