"""What each unit of an admitted skill is worth to the task."""

from dataclasses import dataclass

import numpy as np

from skillgraph.engine.candidates import Candidates
from skillgraph.engine.matches import POLICY
from skillgraph.engine.result import SkillChoice
from skillgraph.graph.units import Tree
from skillgraph.index.segment import Floats, Ints


@dataclass(frozen=True)
class Admitted:
    """A skill on its way into a context. By position: `relevance` in [0, 1], and `sizes`, the offsets of
    the units' texts laid end to end. The term ids of the unit at p are `tokens[tokens_at[p]:tokens_at[p + 1]]`.
    """

    choice: SkillChoice
    tree: Tree
    relevance: Floats
    sizes: list[int]
    tokens: Ints
    tokens_at: Ints

    def size(self, position: int) -> int:
        """Characters in a subtree."""
        return self.sizes[self.tree.subtree(position).stop] - self.sizes[position]


def weigh(candidates: Candidates, index: int, choice: SkillChoice) -> Admitted:
    matches, tree = candidates.matches, candidates.snapshot.tree(choice.id)
    spans = slice(matches.firsts[index] + POLICY, matches.firsts[index + 1])
    unit, section = matches.unit[spans], matches.section[matches.heading[spans]]
    relevance = (unit / max(unit.max(), 1e-9) + section / max(section.max(), 1e-9)) / 2
    sizes = np.cumsum([0, *(len(unit.text) for unit in tree.units)]).tolist()
    return Admitted(
        choice, tree, relevance, sizes, matches.tokens, matches.tokens_at[spans.start : spans.stop + 1]
    )
