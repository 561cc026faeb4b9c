"""Coverage as a Markdown page. It holds only what the record and excuses do, so it is checked with no server."""

from collections.abc import Sequence

from mcproof.display.markdown import code, heading, table, words
from mcproof.features.coverage.text import figure_lines
from mcproof.features.pages.files import refuse_choices
from mcproof.model.coverage import Coverage, Entry, Standing, Subject, Use


def render(coverage: Coverage, choices: Sequence[str], level: int) -> str:
    refuse_choices(choices)
    entries = sorted(coverage.entries.items())
    servers = dict.fromkeys(subject.server for subject, _ in entries)
    parts = [f"{words(line)}." for line in reversed(figure_lines(coverage))]
    for server in servers:
        rows = [
            _row(subject, entry, surface, use)
            for subject, entry in entries
            if subject.server == server
            for surface, use in sorted(entry.surfaces.items())
        ]
        parts += [heading(level, words(server))] * (len(servers) > 1)
        parts.append(table(("Name", "Standing", "Succeeds in", "Failure checked in", "Not tried"), rows))
    return "\n\n".join(parts) + "\n"


def _row(subject: Subject, entry: Entry, surface: str, use: Use) -> list[str]:
    excuse = f": {entry.excuse}" if entry.standing is Standing.UNTESTABLE else ""
    return [
        f"{words(subject.kind)} {code(subject.name)}" + (f" on {code(surface)}" if surface else ""),
        words(entry.standing + excuse),
        *("<br>".join(map(words, sorted(tests))) for tests in (use.succeeded, use.refused)),
        "<br>".join(words(way) for way, tried in sorted(use.variants.items()) if use.succeeded and not tried),
    ]
