"""Choose whole units under the budget, by a monotone submodular objective.

A piece is a subtree that the verifier accepted. The objective is weighted coverage: each term counts
once, by its rarity times the worth of the best piece that holds it, so a repeat adds nothing. Pieces
are taken greedily by gain per character, counting all that must come with them.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from skillgraph.engine.layout import GAP, SEPARATOR, Layout
from skillgraph.engine.needs import needs
from skillgraph.engine.relevance import Admitted
from skillgraph.engine.verifier import Routing
from skillgraph.index.segment import Floats

P = dict(base=0.35, code=2.0, share=0.5, early=0.3, least=0.0, idf=1.0, ess=0.15, rep=0.1)


@dataclass
class Block:
    """One skill's part of a context while it is packed. `kept` holds the positions whose own text is in."""

    skill: Admitted
    routing: Routing
    layout: Layout
    required: frozenset[int]
    budget: int
    kept: set[int] = field(default_factory=set)
    is_open: bool = False

    def __post_init__(self) -> None:
        tree, layout = self.skill.tree, self.layout
        self._needs = needs(tree)
        self._replaced = {p: root for root in layout.rewritten for p in tree.subtree(root)}
        self._ruled_out = {
            p
            for root, verdict in self.routing.items()
            if verdict.action == "skip" and verdict.binding
            for p in tree.subtree(root)
        }
        self._essential: list[int] = []
        room = self.budget * P["ess"] + 300
        for root in self._needs.essential:
            if root not in self._essential and root < layout.main_units and self.skill.size(root) <= room:
                room -= self.skill.size(root)
                self._essential += tree.subtree(root)
        intro = [0] if len(layout.text(0)) <= max(self.budget / 4, 300) or len(tree.units) == 1 else []
        self._opening = self.closure([*intro, *self.required]) | self.required

    def closure(self, positions: Iterable[int]) -> set[int]:
        """These units with all that they need."""
        found = set(positions)
        if any(self._needs.acts[p] for p in found):
            found.update(self._essential)
        found.update(*[self._needs.local[p] for p in found])
        found -= self._ruled_out
        return {self._replaced.get(p, p) for p in found} if self._replaced else found

    def cost(self, positions: set[int]) -> int:
        """An upper bound on the characters that these units add, with the framing if they are the first."""
        new = positions - self.kept if self.is_open else positions | self._opening
        both = self.kept | new
        units, text = self.skill.tree.units, self.layout.text
        cost = sum(len(text(p)) + (not units[p].text.endswith("\n")) for p in new)
        cost += len(GAP) * sum(p > 1 and p - 1 not in both for p in new)
        if self.is_open:
            return cost
        excerpt = not both.issuperset(range(1, self.layout.main_units))
        framing = self.layout.header + self.layout.files_note + (self.layout.rest_note() if excerpt else "")
        return cost + len(framing) + len(SEPARATOR)

    def keep(self, positions: set[int]) -> None:
        self.kept |= positions | self._opening
        self.is_open = True

    def is_divisible(self, position: int) -> bool:
        """Whether to try a subtree's parts when it does not fit. A scrap of a short one would only mislead."""
        large = self.skill.size(position) > min(self.budget / 3, 2_000)
        return position not in self.layout.rewritten and (large or not self.is_open)

    def accepted(self) -> Iterator[int]:
        return (p for p, verdict in sorted(self.routing.items()) if verdict.action in ("accept", "rewrite"))


class _Packer:
    def __init__(self, blocks: Sequence[Block], idf: Floats, budget: int) -> None:
        self._blocks = blocks
        self._room = budget + len(SEPARATOR) + 1  # the last block has no separator, nor a final line break
        held = np.unique([term for block in blocks for term in block.skill.tokens]).astype(np.int64)
        self._value = dict(zip(held.tolist(), (idf[held] ** P["idf"]).tolist(), strict=True))
        self._covered: set[int] = set()
        self._heap: list[tuple[float, int, int, float]] = []

    def take(self, block: Block, positions: Iterable[int]) -> bool:
        needed = block.closure(positions)
        cost = block.cost(needed)
        if cost > self._room:
            return False
        self._room -= cost
        before = set(block.kept)
        block.keep(needed)
        self._covered.update(*(block.skill.terms(range(p, p + 1)) for p in block.kept - before))
        return True

    def _density(self, i: int, position: int, worth: float) -> float:
        block = self._blocks[i]
        span = block.skill.tree.subtree(position)
        terms = block.skill.terms(span)
        gain = sum(map(self._value.__getitem__, terms - self._covered)) + P["rep"] * len(terms) + 0.01
        return worth * gain / (block.skill.size(position) + 120)

    def offer(self, i: int, position: int) -> None:
        block = self._blocks[i]
        skill, span = block.skill, block.skill.tree.subtree(position)
        code = sum(skill.sizes[p + 1] - skill.sizes[p] for p in span if "```" in skill.tree.units[p].text)
        worth = skill.share ** P["share"] * (P["base"] + max(skill.relevance[span.start : span.stop]))
        worth *= 1 + (P["code"] - 1) * code / max(skill.size(position), 1)
        worth *= 1 - P["early"] * skill.sizes[position] / skill.sizes[-1]
        heapq.heappush(self._heap, (-self._density(i, position, worth), i, position, worth))

    def fill(self) -> None:
        """Lazy greedy: gains only fall, so a piece that still leads after a fresh look is the best."""
        while self._heap and self._room > 20:
            _, i, position, worth = heapq.heappop(self._heap)
            density = self._density(i, position, worth)
            if self._heap and density < -self._heap[0][0] * 0.95:
                heapq.heappush(self._heap, (-density, i, position, worth))
            else:
                self._take_piece(i, position)

    def _take_piece(self, i: int, position: int) -> None:
        """A piece too large for a fair part of the budget competes again in parts."""
        block = self._blocks[i]
        if not self.take(block, block.skill.tree.subtree(position)) and block.is_divisible(position):
            for child in block.skill.tree.below[position]:
                self.offer(i, child)

    def open(self, i: int) -> None:
        """Give a skill its best piece before any skill gets a second, so that each need is served."""
        block = self._blocks[i]
        waiting, self._heap = self._heap, []
        for position in block.accepted():
            self.offer(i, position)
        while self._heap and not block.is_open:
            self._take_piece(i, heapq.heappop(self._heap)[2])
        self._heap = [*waiting, *self._heap]
        heapq.heapify(self._heap)


def pack(blocks: Sequence[Block], idf: Floats, budget: int) -> None:
    """Fill each block's `kept`. The blocks are best first."""
    packer = _Packer(blocks, idf, budget)
    for i in range(len(blocks)):
        packer.open(i)
    packer.fill()
    if blocks and not any(block.is_open for block in blocks) and blocks[0].routing[0].action != "skip":
        packer.take(blocks[0], [])  # its description and where to read it


def pack_in_order(blocks: Sequence[Block], idf: Floats, budget: int) -> None:
    """No drill-down: each skill from its start, until the budget is spent."""
    packer = _Packer(blocks, idf, budget)
    for block in blocks:
        whole = range(block.layout.main_units)
        if not packer.take(block, whole) and not all(packer.take(block, [position]) for position in whole):
            return
