"""Groups results for people: one cause is one block, however many tools and revisions share it."""

from collections.abc import Iterable
from dataclasses import dataclass

from mcproof.model.results import Result


@dataclass
class Block:
    results: list[Result]

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(result.subject for result in self.results if result.subject))

    @property
    def revisions(self) -> list[str]:
        return list(dict.fromkeys(result.revision for result in self.results if result.revision))

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(result.cell for result in self.results if result.cell))


def fold(results: Iterable[Result], *, by_message: bool = False, by_cell: bool = False) -> list[Block]:
    """The gravest first. What an SDK does comes after what the server's author can fix."""
    blocks: dict[tuple[object, ...], Block] = {}
    for result in results:
        why = result.message if by_message else result.cause
        key = result.server, result.id, result.verdict, result.sdk, result.baselined, why, by_cell and result.cell
        blocks.setdefault(key, Block([])).results.append(result)
    return sorted(blocks.values(), key=lambda block: (-block.first.verdict.severity, block.first.sdk))
