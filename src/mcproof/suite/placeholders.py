"""Keeps secrets out of a suite that we write, by putting variables in their places."""

import os
import re
from collections.abc import Mapping
from itertools import pairwise

from mcproof.heuristics.secrets import is_a_word, is_distinctive, is_harmless_setting
from mcproof.model.server import Server
from mcproof.model.templates import escaped
from mcproof.model.values import Json
from mcproof.redaction.secrets import Found, Secrets, replaced


class Placeholders:
    def __init__(self, server: Server) -> None:
        self.secrets = Secrets()
        self.secrets.learn(server, os.environ)
        self._variables: dict[str, str] = {}
        #: The variables that were put in, and that the environment does not have yet.
        self.to_set: list[str] = []

    def spelt(self, value: Json, label: str = "") -> Json:
        """The value as a suite must spell it. A password such as `postgres` goes only where it stands as one."""
        if isinstance(value, dict):
            return {key: self.spelt(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.spelt(item, str(before)) for before, item in pairwise((label, *value))]
        if not isinstance(value, str):
            return value

        def variable(found: Found) -> str:
            return self._variable(value[found.start : found.end], self.secrets.names.get(found.secret or "", "token"))

        return replaced(value, self.secrets.find(value, label, is_a_word), variable, escaped)

    def in_table(self, table: Mapping[str, str]) -> dict[str, str]:
        """The same for `env` or `headers`, where a value is written out only if it is known to be harmless."""
        spelt = {}
        for name, value in table.items():
            label = "secret" if self.secrets.names.get(value) == name else name
            is_known = self.secrets.find(value, label, is_a_word) or is_harmless_setting(name, value)
            spelt[name] = self.spelt(value, label) if is_known else self._variable(value, name)
        return spelt

    def _variable(self, secret: str, origin: str) -> str:
        if secret not in self._variables:
            name = stem = re.sub(r"\W+", "_", origin.removeprefix("the ")).strip("_").upper()
            holders = [key for key in (name, *os.environ) if os.environ.get(key) == secret and key.isidentifier()]
            # A short value may be in the environment by chance.
            if holders and (holders[0] == name or is_distinctive(secret)):
                name = holders[0]
            else:
                while name in self.to_set:
                    name = f"{stem}_{len(self.to_set) + 1}" if name == stem else f"{name}_"
                self.to_set.append(name)
            self._variables[secret] = name
        return f"${{{self._variables[secret]}}}"
