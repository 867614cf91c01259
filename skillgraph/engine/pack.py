"""Choose whole units under the budget, by a monotone submodular objective.

A piece is a subtree that the verifier accepted. The objective is weighted coverage of terms: a term
counts by its rarity the first time that it is shown, and next to nothing after that. Pieces are taken
greedily by that gain per character, times their worth: their relevance, their skill's share, and how
much of them is code, which an agent can least make up.
"""

import bisect
import heapq
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillgraph.engine.block import Block
from skillgraph.engine.layout import SEPARATOR

_BASE = 0.3  # the worth of a piece with none of the task's words, beside 1 more for the most relevant
_CODE = 3.0  # how many times more a piece is worth again for being all code
_INTRO, _SIGNPOST = 2.0, 0.2
_SHARE_POWER = 0.75
_LEADER_SHARE = 0.35  # of the budget, which the first skill has before others compete for the rest
_DOUBTFUL_SHARE, _DOUBTFUL_LEAST = 0.25, 1_200  # the most that a skill which is not likely may take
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
        self._doubtful = max(budget * _DOUBTFUL_SHARE, _DOUBTFUL_LEAST)
        self._covered: set[int] = set()

    def take(self, block: Block, positions: Iterable[int]) -> bool:
        needed = block.closure(positions)
        cost = block.cost(needed)
        is_capped = block is not self._blocks[0] and not block.skill.choice.is_likely
        if cost > min(self._room, self._doubtful - block.size if is_capped else math.inf):
            return False
        self._room -= cost
        block.size += cost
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
            worth *= _SIGNPOST if start in block.needs.signposts else 1
        terms = skill.terms(start, stop)
        gain = sum(map(skill.rarity.__getitem__, terms - self._covered)) + _REPEAT * len(terms)
        return _Piece(-worth * gain / (size + _OVERHEAD), i, (start, stop), worth)

    def pieces(self, i: int) -> list[_Piece]:
        block = self._blocks[i]
        roots = [p for p, verdict in block.routing.items() if verdict.action in ("accept", "rewrite")]
        return [self._piece(i, p, block.skill.tree.subtree(p).stop) for p in roots]

    def _parts(self, i: int, position: int) -> list[_Piece]:
        block, tree = self._blocks[i], self._blocks[i].skill.tree
        below = [] if position in block.layout.rewritten else tree.below[position]
        parts = [self._piece(i, p, tree.subtree(p).stop) for p in below]
        return [self._piece(i, 0, 1), *parts] if below and position == 0 else parts

    def open(self, i: int, pieces: list[_Piece]) -> None:
        """Give a skill its most relevant piece that fits.

        Failing that, its description and where to read it.
        """
        block = self._blocks[i]

        def relevance(piece: _Piece) -> tuple[bool, float]:
            start, stop = piece.span
            return start not in block.needs.signposts, max(block.skill.relevance[start:stop])

        pieces.sort(key=relevance)
        while pieces and not block.is_open:
            start, stop = pieces.pop().span
            is_divisible = stop > start + 1 and (i == 0 or block.is_large(start))  # the first, even in scraps
            if not self.take(block, range(start, stop)) and is_divisible:
                for part in self._parts(i, start):
                    bisect.insort(pieces, part, key=relevance)
        is_wanted = i == 0 or block.skill.choice.needed_by
        if is_wanted and not block.is_open and block.routing[0].action != "skip":
            self.take(block, [])

    def fill(self, heap: list[_Piece], most: float = math.inf) -> None:
        """Lazy greedy: gains only fall, so a piece that still leads after a fresh look is the best.

        It stops early, with the rest in `heap`, once the first block has `most` characters.
        """
        heapq.heapify(heap)
        while heap and self._blocks[0].size < most:
            _, i, (start, stop), worth = heapq.heappop(heap)
            block = self._blocks[i]
            is_divisible = stop > start + 1 and block.is_large(start)
            as_written = start > 0 and start not in block.layout.rewritten
            if as_written and not is_divisible and block.skill.size(start) > self._room:
                continue
            fresh = self._piece(i, start, stop, worth)
            if heap and fresh.priority > 0.95 * heap[0].priority:
                heapq.heappush(heap, fresh)
                continue
            if self._may_take(block, start, stop) and not self.take(block, range(start, stop)):
                for piece in self._parts(i, start) if is_divisible else ():
                    heapq.heappush(heap, piece)

    def _may_take(self, block: Block, start: int, stop: int) -> bool:
        """A skill does not come in for a piece that says little."""
        if block.is_open or len(block.skill.tree.units) == 1:
            return True
        return stop > 1 and start not in block.needs.signposts

    def intro(self, i: int) -> list[_Piece]:
        """The text before the first section competes like a piece."""
        return [self._piece(i, 0, 1)] if self._blocks[i].routing[0].action == "decompose" else []


def pack(blocks: Sequence[Block], budget: int) -> None:
    """Fill each block's `kept`. The blocks are best first."""
    packer = _Packer(blocks, budget)
    waiting = [packer.pieces(i) for i in range(len(blocks))]
    for i, block in enumerate(blocks):
        # A likely skill gets one piece before any gets a second, so that each need is served.
        if i == 0 or block.skill.choice.is_likely:
            packer.open(i, waiting[i])
        waiting[i] += packer.intro(i)
    if blocks:
        packer.fill(waiting[0], most=budget * _LEADER_SHARE)
        packer.fill([piece for pieces in waiting for piece in pieces])


def pack_in_order(blocks: Sequence[Block], budget: int) -> None:
    """No drill-down: each skill from its start, until the budget is spent."""
    packer = _Packer(blocks, budget)
    for block in blocks:
        whole = range(block.layout.main_units)
        if not packer.take(block, whole) and not all(packer.take(block, [position]) for position in whole):
            return
