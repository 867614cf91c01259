"""Choose whole units under the budget, by a monotone submodular objective.

A piece is a subtree that the verifier accepted. The objective is weighted coverage of terms: a term
counts by its rarity the first time that it is shown, and next to nothing after that. Pieces are taken
greedily by that gain per character, times their worth: their relevance, their skill's share, and how
much of them is code, which an agent can least make up.
"""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillgraph.engine.block import Block
from skillgraph.engine.layout import SEPARATOR

_BASE = 0.3  # the worth of a piece with none of the task's words, beside 1 more for the most relevant
_CODE = 3.0  # how many times more a piece is worth again for being all code
_INTRO = 2.0
_SHARE_POWER = 0.75
_OVERHEAD = 120  # characters reckoned for a piece's heading
_REPEAT = 0.1  # what a term still adds when it was shown before; a rare term adds about 8 the first time


class _Piece(NamedTuple):
    priority: float  # minus the gain per character when it was last looked at
    block: int
    span: tuple[int, int]
    worth: float


class _Packer:
    def __init__(self, blocks: Sequence[Block], budget: int) -> None:
        self._blocks = blocks
        self._room = budget + len(SEPARATOR) + 1  # the last block has no separator, nor a final line break
        self._covered: set[int] = set()

    def take(self, block: Block, positions: Iterable[int]) -> bool:
        needed = block.closure(positions)
        cost = block.cost(needed)
        if cost > self._room:
            return False
        self._room -= cost
        for position in block.keep(needed):
            self._covered |= block.skill.terms(position, position + 1)
        return True

    def _piece(self, i: int, start: int, stop: int, worth: float | None = None) -> _Piece:
        block = self._blocks[i]
        skill = block.skill
        size = skill.sizes[stop] - skill.sizes[start]
        if worth is None:
            code = (skill.code[stop] - skill.code[start]) / max(size, 1)
            worth = skill.share**_SHARE_POWER * (_BASE + max(skill.relevance[start:stop]))
            worth *= _INTRO if start == 0 else 1 + _CODE * code
        terms = skill.terms(start, stop)
        gain = sum(map(skill.rarity.__getitem__, terms - self._covered)) + _REPEAT * len(terms)
        return _Piece(-worth * gain / (size + _OVERHEAD), i, (start, stop), worth)

    def pieces(self, i: int) -> list[_Piece]:
        block = self._blocks[i]
        roots = [p for p, verdict in block.routing.items() if verdict.action in ("accept", "rewrite")]
        return [self._piece(i, p, block.skill.tree.subtree(p).stop) for p in roots]

    def _parts(self, i: int, position: int) -> list[_Piece]:
        tree = self._blocks[i].skill.tree
        return [self._piece(i, p, tree.subtree(p).stop) for p in tree.below[position]]

    def fill(self, heap: list[_Piece], until: Block | None = None) -> None:
        """Lazy greedy: gains only fall, so a piece that still leads after a fresh look is the best."""
        heapq.heapify(heap)
        while heap and not (until and until.is_open):
            _, i, (start, stop), worth = heapq.heappop(heap)
            block, parts = self._blocks[i], self._blocks[i].skill.tree.below[start]
            if not parts and start and block.skill.size(start) > self._room:
                continue
            fresh = self._piece(i, start, stop, worth)
            if heap and fresh.priority > 0.95 * heap[0].priority:
                heapq.heappush(heap, fresh)
            elif not self.take(block, range(start, stop)) and stop > start + 1 and block.is_divisible(start):
                for piece in self._parts(i, start):
                    heapq.heappush(heap, piece)

    def intro(self, i: int) -> list[_Piece]:
        """The text before the first section competes like a piece."""
        block = self._blocks[i]
        return [self._piece(i, 0, 1)] if block.routing[0].action in ("accept", "decompose") else []


def pack(blocks: Sequence[Block], budget: int) -> None:
    """Fill each block's `kept`. The blocks are best first."""
    packer, waiting = _Packer(blocks, budget), []
    for i, block in enumerate(blocks):
        pieces = packer.pieces(i)
        # A likely skill gets its best piece before any gets a second, so that each need is served.
        if i == 0 or block.skill.choice.is_likely:
            packer.fill(pieces, until=block)
        waiting += pieces + packer.intro(i)
    packer.fill(waiting)
    if blocks and not any(block.is_open for block in blocks) and blocks[0].routing[0].action != "skip":
        packer.take(blocks[0], [])  # its description, and where to read it


def pack_in_order(blocks: Sequence[Block], budget: int) -> None:
    """No drill-down: each skill from its start, until the budget is spent."""
    packer = _Packer(blocks, budget)
    for block in blocks:
        whole = range(block.layout.main_units)
        if not packer.take(block, whole) and not all(packer.take(block, [position]) for position in whole):
            return
