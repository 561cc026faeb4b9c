"""Puts placeholders where a cassette would hold a secret or a value that varies, and matches requests against them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import takewhile

from mcproof.features.cassettes.format import Interaction
from mcproof.features.recording import matching
from mcproof.features.recording.masking import Aliases
from mcproof.heuristics.secrets import (
    asks_for_a_credential,
    is_distinctive,
    names_a_secret,
    possible_secrets_of,
    secrets_of,
)
from mcproof.heuristics.upstream import is_a_sign_in, is_an_idempotency_key
from mcproof.model.files import DEEPEST
from mcproof.model.paths import JsonPath, rewrite
from mcproof.model.server import Server
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, is_number, strings_in
from mcproof.redaction.secrets import MASK, map_texts, replaced

#: What a server makes up afresh in each run, by the name of its placeholder.
_VARYING = {
    "time": r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::|%3A)\d\d(?:(?::|%3A)\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?",
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "epoch": r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?",
    "hex": r"[0-9a-f]{16,}",
}
_ANY_VARYING = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(f'(?P<{kind}>{form})' for kind, form in _VARYING.items())})(?![A-Za-z0-9])"
)
#: A placeholder that `Aliases.reveal` had no value for.
_OPEN = re.compile(r"\[masked(?::([\w.-]+))?\]")
_SHORTEST_NONCE = 6
_IN_XML = re.compile(r"<(?:\w+:)?([\w.-]+)>([^<]+)</")
_COOKIE_VALUE = re.compile(r"(?<==)[^;]+")


def secrets_in(interaction: Interaction, headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the credentials that a request with these headers carried, or that the API issued, each with a name."""
    request, response = interaction.request, interaction.response
    cookies = "; ".join(cookie.partition(";")[0] for cookie in response.get("cookies", ()))
    for each in (headers, response.get("headers", {}), {"cookie": cookies}):
        found = secrets_of(Server(headers=each), {}).items()
        yield from ((secret, name) for secret, name in found if is_distinctive(secret) or "cookie" not in name)
    signs_in = is_a_sign_in(request["url"])
    for name, text in _named_texts([request, response | {"base64": None}]):
        setting = Server(env={name: text})
        for secret, label in secrets_of(setting, {}).items():
            # `key` also names a record, a file or an issue.
            is_vague = label.lower().endswith(("key", "keys")) and not asks_for_a_credential(label)
            is_random = possible_secrets_of(Server(env={"value": secret}))
            if is_random if is_vague else asks_for_a_credential(label) or is_distinctive(secret):
                yield secret, label
        if signs_in and name != "url" and possible_secrets_of(setting) and " " not in text:
            yield text, name


def _named_texts(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _named_texts(item, name if key == "value" and names_a_secret(name) else key)
    elif isinstance(value, list):
        if name == "parts":
            value = [
                {"".join(re.findall(r' name="(.*?)"', head)[:1]): body} for head, body in filter(_is_a_part, value)
            ]
        for item in value:
            yield from _named_texts(item, name)
    elif isinstance(value, str):
        yield name, value
        yield from _IN_XML.findall(value)


def _is_a_part(value: Json) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(isinstance(each, str) for each in value)


class Concealer:
    """Makes the interactions of one test fit to be written, in the order in which they happened."""

    def __init__(self, aliases: Aliases, suite_text: str) -> None:
        self._aliases = aliases
        self._suite_text = suite_text
        #: The responses so far.
        self._from_the_api = ""
        self._names: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def concealed(self, interaction: Interaction, local_host: str) -> Interaction:
        """`local_host` is the API's address if that is on loopback, where it differs between runs."""
        request = self._in_a_request(self._aliases.conceal(interaction.request))
        response = dict(interaction.response)
        if "cookies" in response:
            response["cookies"] = [_COOKIE_VALUE.sub(MASK, cookie, count=1) for cookie in response["cookies"]]
        binary = response.pop("base64", None)
        response = map_texts(self._aliases.conceal(response), partial(self._in_a_response, local_host), DEEPEST)
        self._from_the_api += compact(response)
        if binary is not None:
            text = binary.decode("latin-1")
            text = replaced(text, self._aliases.secrets.find(text), lambda found: "x" * (found.end - found.start))
            response["base64"] = text.encode("latin-1")
        return Interaction(request, response)

    def _in_a_request(self, value: Json, label: str = "") -> Json:
        if isinstance(value, dict):
            return {key: self._in_a_request(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._in_a_request(item, label) for item in value]
        if not isinstance(value, str) and not is_number(value):
            return value
        text = str(value)
        if is_an_idempotency_key(label) and len(text) >= _SHORTEST_NONCE and "${" not in text:
            changed = self._placeholder(text, "nonce")
        else:
            changed = _ANY_VARYING.sub(lambda found: self._placeholder(found[0], str(found.lastgroup)), text)
        return value if changed == text else changed

    def _placeholder(self, text: str, kind: str) -> str:
        # A time that the API gave may equal the server's own clock by chance.
        is_fixed = text in self._suite_text or (text in self._from_the_api and kind != "time")
        if text not in self._names and not is_fixed:
            self._counts[kind] += 1
            self._names[text] = f"${{{kind}.{self._counts[kind]}}}"
        return self._names.get(text, text)

    def _in_a_response(self, local_host: str, text: str, label: str) -> str:
        text = text.replace(local_host, "${host}") if local_host else text
        for value, name in self._names.items():
            if value in text:
                text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", name, text)
        return text


def redacted(interaction: Interaction, paths: Iterable[JsonPath], aliases: Aliases) -> Interaction:
    """Mask the values that `--redact` names, and make their text a secret wherever else it is."""

    def mask(value: Json) -> str:
        for text in strings_in(value):
            aliases.secrets.add_private(text)
        return MASK

    request, response = interaction.request, interaction.response
    for path in (path for path in paths if len(path) > 1):
        request, response = rewrite(request, path, mask), rewrite(response, path, mask)
    return Interaction(request, response)


def fits(recorded: Json, sent: Json, values: dict[str, str]) -> bool:
    """Whether a request fits one whose aliases are revealed. What stands in each varying place is put in `values`."""
    return matching.fits(recorded, sent, partial(_fits_placeholders, values))


def _fits_placeholders(values: dict[str, str], recorded: str, sent: Json) -> bool:
    pieces = _OPEN.split(recorded)
    names = [name or "" for name in pieces[1::2]]
    # In a URL, a secret stands for one segment.
    any_text = "[^/]*?" if recorded.startswith(("http://", "https://")) else ".*?"
    forms = [f"({_VARYING.get(name.partition('.')[0], any_text)})" for name in names]
    pattern = "".join(re.escape(text) + form for text, form in zip(pieces[::2], [*forms, ""], strict=True))
    if found := re.fullmatch(pattern, sent if isinstance(sent, str) else compact(sent), re.DOTALL):
        pairs = zip(names, found.groups(), strict=True)
        values |= {name: text for name, text in pairs if name.partition(".")[0] in (*_VARYING, "nonce")}
    return bool(found)


def first_difference(recorded: Json, sent: Json) -> JsonPath:
    """Return the path at which a request stops fitting, up to the first list on the way."""
    path = matching.first_difference(recorded, sent, partial(_fits_placeholders, {}))
    return tuple(takewhile(lambda step: isinstance(step, str), path))


def filled(response: JsonObject, values: Mapping[str, str]) -> JsonObject:
    """Put today's values into a response whose aliases are revealed, where it repeats those of a request."""
    fill = partial(_OPEN.sub, lambda found: values.get(found[1], found[0]))
    return dict(map_texts(response, lambda text, _: fill(text), DEEPEST))
