"""Correct tools with rich types: `pydantic_tools.py mcp1|mcp2|fastmcp [--bugs]`."""

import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Literal
from uuid import UUID

from mcp.types import ToolAnnotations
from pydantic import AnyUrl, BaseModel, ConfigDict, Field, StrictInt, field_validator

if sys.argv[1] == "mcp1":
    from mcp.server.fastmcp import FastMCP as Server
    from mcp.server.fastmcp.exceptions import ToolError
elif sys.argv[1] == "mcp2":
    from mcp.server.mcpserver import MCPServer as Server
    from mcp.server.mcpserver.exceptions import ToolError
else:
    from fastmcp import FastMCP as Server
    from fastmcp.exceptions import ToolError

server = Server("rich")
HARMLESS = ToolAnnotations(destructiveHint=False)
Colour = Enum("Colour", {"RED": "red", "BLUE": "blue"})
Rank = IntEnum("Rank", {"LOW": 1, "HIGH": 2})


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: Literal["dog"]
    tricks: list[str] = Field(max_length=3)


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []

    @field_validator("label")
    @classmethod
    def is_not_blank(cls, label: str) -> str:
        if not label.strip():
            raise ValueError("a label must not be blank")
        return label


@server.tool(annotations=HARMLESS)
def unions(pet: Annotated[Cat | Dog, Field(discriminator="kind")], age: int | str | None = None) -> str:
    return pet.kind


@server.tool(annotations=HARMLESS)
def recursion(tree: Tree) -> int:
    return len(tree.children)


@server.tool(annotations=HARMLESS)
def containers(pair: tuple[int, str], tags: set[str], counts: dict[str, int], ranks: dict[Colour, Rank]) -> str:
    return "Done."


@server.tool(annotations=HARMLESS)
def formats(day: date, moment: datetime, hour: time, span: timedelta, id: UUID, link: AnyUrl, price: Decimal) -> str:
    return "Done."


@server.tool(annotations=HARMLESS)
def constraints(
    code: Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3}$")],
    share: Annotated[float, Field(gt=0, lt=1)] = 0.5,
    even: Annotated[int, Field(multiple_of=2)] = 2,
    exact: StrictInt = 1,
    rank: Rank = Rank.LOW,
    words: Annotated[str | None, Field(min_length=2, max_length=8)] = None,
    loud: bool = False,
) -> str:
    return code


@server.tool(annotations=HARMLESS)
def refusals(words: str, divisor: float, note: str | None = None) -> str:
    if not words or divisor == 0:
        raise ToolError("Give some words, and a divisor other than zero.")
    return words


if "--bugs" in sys.argv:

    @server.tool(annotations=HARMLESS)
    def initial(words: str, loud: bool = False) -> str:
        return words.split()[0]

    @server.tool(annotations=HARMLESS)
    def encode(words: str) -> str:
        return words.encode("ascii").hex()

    @server.tool(annotations=HARMLESS)
    def tomorrow(day: date) -> str:
        return str(day + timedelta(1))

    @server.tool(annotations=HARMLESS)
    def area(width: float, height: float) -> int:
        return round(width * height)


server.run()
