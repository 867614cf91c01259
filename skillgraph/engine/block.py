"""One skill's part of a context while it is packed: what is kept, and what more would cost."""

from collections.abc import Iterable

from skillgraph.engine.layout import GAP, SEPARATOR, Layout
from skillgraph.engine.needs import needs
from skillgraph.engine.relevance import Admitted
from skillgraph.engine.verifier import Routing

_ESSENTIAL_SHARE = 0.15  # of the budget, for a skill's sections on set-up and safety
_SHORT_INTRO = 400  # characters up to which the text before the first section always comes along


class Block:
    """`kept` holds the positions whose own text is in. A block that `is_open` has its framing paid for."""

    def __init__(
        self, skill: Admitted, routing: Routing, layout: Layout, required: frozenset[int], budget: int
    ) -> None:
        self.skill, self.routing, self.layout, self.required = skill, routing, layout, required
        self.kept: set[int] = set()
        self.is_open = False
        tree = skill.tree
        self._budget = budget
        self._needs = needs(tree)
        self._replaced = {p: root for root in layout.rewritten for p in tree.subtree(root)}
        skipped = (root for root, verdict in routing.items() if verdict.action == "skip" and verdict.binding)
        self._ruled_out = {p for root in skipped for p in tree.subtree(root)}
        self._essential: list[int] = []
        room = budget * _ESSENTIAL_SHARE + 300
        for root in self._needs.essential:
            if root not in self._essential and root < layout.main_units and skill.size(root) <= room:
                room -= skill.size(root)
                self._essential += tree.subtree(root)
        has_intro = len(layout.text(0)) <= _SHORT_INTRO or self._needs.intro_warns
        self._opening = self.closure([0, *required] if has_intro else required) | required

    def again(self, layout: Layout) -> "Block":
        """The same block with another layout, not yet packed."""
        return Block(self.skill, self.routing, layout, self.required, self._budget)

    def closure(self, positions: Iterable[int]) -> set[int]:
        """These units with all that they need."""
        found = set(positions)
        if self._essential and any(self._needs.acts[p] for p in found):
            found.update(self._essential)
        found.update(*[self._needs.local[p] for p in found])
        found -= self._ruled_out
        return {self._replaced.get(p, p) for p in found} if self._replaced else found

    def cost(self, positions: set[int]) -> int:
        """An upper bound on the characters that these units add, with the framing if they are the first."""
        new = positions - self.kept if self.is_open else positions | self._opening
        layout, cost = self.layout, 0
        for p in new:
            is_gap = p - 1 not in new and p - 1 not in self.kept and layout.marks_gap(p)
            cost += len(layout.text(p)) + is_gap * len(GAP)
        if self.is_open:
            return cost
        is_excerpt = not new.issuperset(range(layout.main_units))
        framing = layout.header + layout.files_note + (layout.rest_note() if is_excerpt else "")
        return cost + len(framing) + len(SEPARATOR)

    def keep(self, positions: set[int]) -> set[int]:
        """Returns the positions that are new."""
        new = (positions | self._opening) - self.kept
        self.kept |= new
        self.is_open = True
        return new

    def is_divisible(self, position: int) -> bool:
        """Whether to try a subtree's parts when it does not fit. A scrap of a short one would only mislead."""
        is_large = self.skill.size(position) > min(self._budget / 3, 2_000)
        return position not in self.layout.rewritten and (is_large or not self.is_open)
