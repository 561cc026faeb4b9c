"""The small languages that parameters are written in, with sample values. A new one is an entry of `LANGUAGES`."""

import re
from functools import lru_cache
from typing import NamedTuple

from mcproof.heuristics.words import START, WordList, words_of

#: In a sample, these stand for a fresh token, and for the name of a table that is known or else new.
MARK, TABLE = "{mark}", "{table}"
_JWT = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiJtY3Byb29mIn0.bWNwcm9vZg"
_SQL_THAT_WRITES = re.compile(
    r"\b(?:(?:insert|replace|merge)\s+into|delete\s+from|update\s+\S{1,200}\s+set|(?:create|alter|drop|truncate)\s+"
    r"(?:table|index|view|schema|database))\b",
    re.IGNORECASE,
)
_SPREADSHEET = rf"(?:excel(?!len)|sheet|{START}cell)"
_SECOND = WordList("to end until before target second other max last 2 b")


class Language(NamedTuple):
    #: A parameter whose name ends in one of these words is written in it.
    names: WordList
    #: Matches a description or a refusal that asks for it.
    mention: re.Pattern[str]
    #: The second is for a parameter such as `to` or `end`.
    samples: tuple[str, ...]
    #: The names are too common to tell by, unless the tool mentions the language too.
    needs_a_mention: bool = False
    #: The samples touch nothing that exists, even where other text of this kind might.
    is_harmless: bool = False
    #: A text in it has named fields, which a refusal may ask for.
    has_fields: bool = False


def _language(names: str, mention: str, *samples: str, **more: bool) -> Language:
    return Language(WordList(names), re.compile(mention, re.IGNORECASE), samples, **more)


SQL = _language(
    "sql query statement",
    r"sql|postgres|duckdb|mariadb|clickhouse|snowflake|bigquery|\bselect (?:quer|state)|create table",
    *(f"SELECT * FROM {TABLE} LIMIT 5", f"CREATE TABLE {TABLE} (id INTEGER, name TEXT)"),
    *(f"INSERT INTO {TABLE} (id, name) VALUES (1, '{MARK}')", "SELECT 1"),
    needs_a_mention=True,
    is_harmless=True,
)
#: Where several fit, the earlier is tried first.
LANGUAGES = (
    SQL,
    _language("cypher query", "cypher", "RETURN 1", needs_a_mention=True, is_harmless=True),
    _language("graphql query", "graphql", "{ __typename }", needs_a_mention=True, is_harmless=True, has_fields=True),
    _language("jsonpath", r"json ?path", "$"),
    _language("xpath", rf"{START}xpath", "//*"),
    _language("jq", r"\bjq\b", "."),
    _language("selector", "css selector", "body"),
    _language("cron crontab", r"\bcron", "*/5 * * * *"),
    _language("timezone tz zone", r"time ?zone|\bIANA\b", "Europe/London", "Asia/Tokyo", "UTC"),
    _language(
        "range", r"\b[A-Z]\d+:[A-Z]+\d|cell range|range of cells", "A1:B3", "D1:E3", "A1:A1", needs_a_mention=True
    ),
    _language("cell", r"\bcell\b|\bA1\b", "A1", "B3", "D1"),
    _language("column col", "column letter", "A", "B", needs_a_mention=True),
    _language(
        "formula",
        rf"\bformula\b.{{0,500}}{_SPREADSHEET}|{_SPREADSHEET}.{{0,500}}\bformula\b",
        "=SUM(1,2)",
        needs_a_mention=True,
    ),
    _language("date day birthday since until deadline due", r"\bdate\b|YYYY-MM-DD", "2024-01-15", "2024-01-20"),
    _language(
        "datetime timestamp",
        rf"ISO[ -]?8601|RFC ?3339|{START}date[ -]?time",
        "2024-01-15T12:30:00Z",
        "2024-01-20T12:30:00Z",
    ),
    _language("time", "HH:MM", "12:30", "14:45", "12:30:00", "2024-01-15T12:30:00Z"),
    _language("duration interval period", r"\bduration\b", "1h", "PT1H", "1d"),
    _language("color colour", r"colou?r|\bRGB\b", "#FF0000", "#0000FF", "FF0000", "red"),
    _language("regex regexp", r"regex|regular expression", "[a-z]+"),
    _language("glob", r"\bglob\b|wildcard", "*"),
    _language("jwt", r"\bJWT\b", _JWT),
    _language("json", r"\bJSON\b", f'{{"name": "{MARK}"}}', f'[{{"name": "{MARK}"}}]', has_fields=True),
    _language("yaml yml", r"\bYAML\b", f"name: {MARK}\n", has_fields=True),
    _language("xml html svg", r"\b(?:XML|HTML)\b", f"<p>{MARK}</p>", has_fields=True),
    _language("csv", r"\bCSV\b", f"name,value\n{MARK},1\nother,2\n", has_fields=True),
    _language("markdown md", "markdown", f"# Title\n\n{MARK}\n"),
    _language("mermaid", "mermaid", "graph TD\n  A --> B"),
    _language("base64", "base ?64", "bWNwcm9vZg=="),
    _language("hex", r"\bhex(?:adecimal)?\b", "6d6370"),
    _language("cidr subnet", r"\bCIDR\b", "192.0.2.0/24"),
    _language("ip", r"\bIP(?:v4)?\b", "192.0.2.1", "192.0.2.2"),
    _language("semver version", r"sem(?:antic )?ver", "1.2.3", "1.3.0"),
    _language("uuid guid", r"\bUUID\b", "3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b"),
    _language("expression expr equation formula", r"expression|equation", "2 + 3", "x**2 - 4", "x^2 - 4", "x = 2"),
    _language("variable var symbol", r"\bvariable\b", "x"),
    _language("unit", r"\bunits?\b", "km", "m", "meter"),
    _language("currency", r"\bcurrenc", "USD", "EUR"),
    _language("locale lang language", r"\blocale\b|language code", "en", "fr", "en-US", "python"),
    _language("country", r"country", "US", "GB"),
    _language("code source script snippet", r"python", "x = 1\n", needs_a_mention=True),
    _language("code source script snippet", r"javascript|typescript", "const x = 1;\n", needs_a_mention=True),
    _language("number amount count", r"\bnumeric\b|\b(?:a|valid) (?:number|integer)|digits", "1", "42"),
)


def languages_of(name: str, description: str, tool: str) -> list[Language]:
    """Return the languages that a parameter's name, or else its description, points to. `tool` is all text on it."""
    named = [
        language
        for language in LANGUAGES
        if language.names.ends(name) and (not language.needs_a_mention or language.mention.search(tool))
    ]
    described = mentioned_in(description)
    # In `cron_parse(expression)`, the tool says what kind of expression.
    return list(dict.fromkeys([*(each for each in named if each in described), *named, *described]))


def is_sql_that_writes(text: str) -> bool:
    return bool(_SQL_THAT_WRITES.search(text))


def mentioned_in(text: str) -> list[Language]:
    return list(_mentioned_in(text[:2000]))


@lru_cache(maxsize=1024)
def _mentioned_in(text: str) -> tuple[Language, ...]:
    return tuple(language for language in LANGUAGES if language.mention.search(text))


def samples_for(name: str, language: Language, tool: str) -> list[str]:
    """Order a language's samples for a parameter: those that start with a word of the tool's name come first."""
    samples = list(language.samples)
    if len(samples) > 1 and _SECOND.occurs_in(name):
        samples.insert(0, samples.pop(1))
    return sorted(samples, key=lambda sample: sample.partition(" ")[0].lower() not in words_of(tool))
