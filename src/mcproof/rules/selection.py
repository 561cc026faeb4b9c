"""Selects the rules that a run reports on, by globs of their ids."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from mcproof.model.errors import NothingSelected
from mcproof.model.rule import Rule
from mcproof.model.text import did_you_mean, matches_any
from mcproof.rules import RULES


@dataclass(frozen=True)
class Selection:
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def has(self, id: str) -> bool:
        wanted = not self.only or matches_any(id, self.only)
        return wanted and not matches_any(id, self.ignore)

    def rules(self) -> list[Rule]:
        """Return the selected rules. Raises NothingSelected if there are none."""
        selected = [rule for rule in RULES.values() if self.has(rule.id)]
        if not selected:
            raise NothingSelected(" ".join(["No rule is selected.", *self.misspellings()]))
        return selected

    def misspellings(self) -> list[str]:
        return [
            f"`{glob}` matches no rule.{did_you_mean(glob, RULES)}"
            for glob in (*self.only, *self.ignore)
            if not any(fnmatchcase(id, glob) for id in RULES)
        ]
