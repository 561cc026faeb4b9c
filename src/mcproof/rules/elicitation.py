"""Asking the user, by a form or by a URL."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlsplit

from mcproof.heuristics.words import words_of
from mcproof.model import codes
from mcproof.model.exchange import Exchange, Frame, Session
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import JsonObject, as_list, as_object, as_text, strings_in
from mcproof.model.words import quote
from mcproof.rules.asking import ELICITATION, Ask, on_ask
from mcproof.rules.table import ADVICE, MUST, SHOULD, Judgement, on_frame, on_message, rule

_BY_NAME = "A MUST, but judged by names alone, so this is a note."

# fmt: off
FORM_SHAPE = rule(
    "elicitation.form-shape", MUST, "2025-06-18+", "a form request has a message and a schema",
    fix="Send `message`, and a `requestedSchema` of type object with `properties`.",
    source="client/elicitation",
)
SCHEMA_FLAT = rule(
    "elicitation.schema-flat", MUST, "2025-06-18+", "a form has only plain fields",
    fix="Ask only for strings, numbers, booleans and choices. Make a field optional by leaving it out of `required`.",
    source="client/elicitation#requested-schema",
    detail="A plain field that also allows null, as pydantic writes an optional one, is a warning.",
)
URL_SHAPE = rule(
    "elicitation.url-shape", MUST, "2025-11-25+", "a URL request has a message and a URL",
    fix="Send `message` and an absolute `url`, and in 2025-11-25 an `elicitationId`.",
    source="client/elicitation#url-mode-elicitation-requests",
    detail="An id that comes again may stand for the same elicitation, so uniqueness is not judged.",
)
MODE_DECLARED = rule(
    "elicitation.mode-declared", MUST, "2025-11-25+", "only a mode that the client declared is used",
    fix="Check for `elicitation.url` before sending a URL. An empty `elicitation` means forms only.",
    source="client/elicitation#capabilities",
)
NO_SECRETS_IN_FORM = rule(
    "elicitation.no-secrets-in-form", ADVICE, "2025-06-18+", "a form asks for no password, key or card",
    fix="Send the user to a page of your own, in URL mode, so that the secret never passes through the client.",
    source="client/elicitation#user-interaction-model",
    detail=_BY_NAME,
)
URL_NO_SECRETS = rule(
    "elicitation.url-no-secrets", ADVICE, "2025-11-25+", "a URL for the user holds no credentials",
    fix="Put only an opaque reference in the URL, and have the user sign in on the page.",
    source="client/elicitation#safe-url-handling",
    detail=_BY_NAME,
)
URL_HTTPS = rule(
    "elicitation.url-https", SHOULD, "2025-11-25+", "a URL for the user is HTTPS",
    fix="Serve the page over HTTPS.",
    source="client/elicitation#safe-url-handling",
    detail="A loopback address counts as development.",
)
NO_LINKS_IN_FORM = rule(
    "elicitation.no-links-in-form", ADVICE, "2025-11-25+", "a form holds no links",
    fix="Use URL mode to send the user to a page.",
    source="client/elicitation#safe-url-handling",
    detail="Whether a URL is meant for clicking can only be guessed at, so this is a note.",
)
COMPLETE_NOTICE = rule(
    "elicitation.complete-notice", MUST, "2025-11-25", "a completion notice names an elicitation of this client",
    fix="Send the notice only to the client that was asked, with the `elicitationId` that it was given.",
    source="client/elicitation#completion-notifications-for-url-mode-elicitation",
)
REQUIRED_ERROR_SHAPE = rule(
    "elicitation.required-error-shape", MUST, "2025-11-25", "error -32042 lists the URLs to visit",
    fix='List them in `data.elicitations`, each with "mode": "url", `message`, `url` and `elicitationId`.',
    source="client/elicitation#url-elicitation-required-error",
)
# fmt: on

_SECRET = re.compile(
    r"(?:^| )(?:password|passwd|passphrase|secret|cvv|cvc|(?:api|private|secret) ?key|card number"
    r"|(?:access|refresh|auth|api|bearer) token)$"
)
_LOOPBACK = re.compile(r"(?:.*\.)?localhost|127(?:\.\d+){3}|::1")


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET.search(" ".join(words_of(name))))


@on_ask(MODE_DECLARED, NO_SECRETS_IN_FORM, NO_LINKS_IN_FORM, URL_NO_SECRETS, URL_HTTPS, ELICITATION)
def elicits(ask: Ask, session: Session) -> Iterator[Finding]:
    mode = "url" if ask.params.get("mode") == "url" else "form"
    # With no `elicitation` at all, the rules on capabilities speak.
    if "elicitation" in ask.capabilities:
        if mode in (as_object(ask.capabilities["elicitation"]) or ("form",)):
            yield MODE_DECLARED.held
        else:
            yield ask.breaks(MODE_DECLARED, f"it used {mode} mode, which the client did not declare", mode)
    yield from _url(ask.params, ask.exchange, session) if mode == "url" else _form(ask)


def _form(ask: Ask) -> Iterator[Finding]:
    properties = as_object(as_object(ask.params.get("requestedSchema")).get("properties"))
    fields = {name: as_object(field) for name, field in properties.items()}
    typed = [name for name, field in fields.items() if field.get("type") == "string" and "enum" not in field]
    if secret := next(filter(_names_a_secret, typed), None):
        yield ask.breaks(NO_SECRETS_IN_FORM, f"the form asks for {quote(secret)}")
    else:
        yield NO_SECRETS_IN_FORM.held
    shown = [
        ask.params.get("message"),
        *(field.get(key) for field in fields.values() for key in ("title", "description")),
    ]
    if any("https://" in text or "http://" in text for text in strings_in(shown)):
        yield ask.breaks(NO_LINKS_IN_FORM, "the form's text has a link")
    else:
        yield NO_LINKS_IN_FORM.held


def _url(params: JsonObject, exchange: Exchange | None, session: Session) -> Iterator[Finding]:
    session.lasting.setdefault(COMPLETE_NOTICE.id, set()).add(as_text(params.get("elicitationId")))
    try:
        url = urlsplit(as_text(params.get("url")))
    except ValueError:
        return
    if url.scheme == "http" and not _LOOPBACK.fullmatch(url.hostname or ""):
        yield URL_HTTPS.broken(f"the user is sent to {quote(url.hostname)} over plain HTTP", exchange, seen="")
    elif url.scheme == "https":
        yield URL_HTTPS.held
    names = ["password"] if url.password else [name for name, _ in parse_qsl(f"{url.query}&{url.fragment}")]
    if secret := next(filter(_names_a_secret, names), None):
        # The URL is not shown: we cannot mask a secret that we were never told of.
        yield URL_NO_SECRETS.broken(f"the URL holds {quote(secret)}", exchange, seen="")
    else:
        yield URL_NO_SECRETS.held


@on_frame(REQUIRED_ERROR_SHAPE)
def url_required(frame: Frame, session: Session) -> Judgement:
    # On the frame, so that the ids are known before any notice that follows.
    error = frame.value.get("error") if type(frame.value) is dict else None
    if type(error) is not dict or error.get("code") != codes.URL_ELICITATION_REQUIRED:
        return None
    listed = [as_object(item) for item in as_list(as_object(error.get("data")).get("elicitations"))]
    findings = [finding for item in listed for finding in _url(item, frame.exchange, session)]
    needed = ("message", "url", "elicitationId")
    if listed and all(
        item.get("mode") == "url" and all(type(item.get(key)) is str for key in needed) for item in listed
    ):
        return [REQUIRED_ERROR_SHAPE.held, *findings]
    problem = "lists something that is no whole URL request" if listed else "lists no elicitations"
    return [REQUIRED_ERROR_SHAPE.broken(f"error -32042 {problem}", frame.exchange), *findings]


@on_message(COMPLETE_NOTICE, "notifications/elicitation/complete")
def completion_notice(frame: Frame, session: Session) -> Judgement:
    id = as_object(frame.value.get("params")).get("elicitationId")
    if isinstance(id, str) and id in session.lasting.get(COMPLETE_NOTICE.id, ()):
        return COMPLETE_NOTICE.held
    message = f"the notice names {quote(id)}, which this client was never given"
    # On another stream, it may have overtaken the request that gives the id.
    harm = Verdict.FAIL if frame.ordered else Verdict.WARN
    return COMPLETE_NOTICE.broken(message, frame.exchange, at_most=harm, seen=frame.value)
