"""What each unit of an admitted skill is worth to the task."""

from dataclasses import dataclass
from itertools import accumulate

from skillgraph.engine.candidates import Candidates
from skillgraph.engine.matches import POLICY
from skillgraph.engine.result import SkillChoice
from skillgraph.graph.units import Tree


@dataclass(frozen=True)
class Admitted:
    """A skill on its way into a context. `share` is its part of the admitted skills' scores.

    By position: `relevance` in [0, 1], against the skill's best unit, and `sizes`, the offsets of the
    units' texts laid end to end. The term ids of the unit at p are `tokens[tokens_at[p]:tokens_at[p + 1]]`.
    """

    choice: SkillChoice
    share: float
    tree: Tree
    relevance: list[float]
    peak: float  # the highest relevance below the policy
    sizes: list[int]
    code: list[int]  # as `sizes`, counting only units that hold code
    rarity: dict[int, float]  # by term id
    tokens: list[int]
    tokens_at: list[int]

    def size(self, position: int) -> int:
        """Characters in a subtree."""
        return self.sizes[self.tree.subtree(position).stop] - self.sizes[position]

    def terms(self, start: int, stop: int) -> set[int]:
        return set(self.tokens[self.tokens_at[start] : self.tokens_at[stop]])


def weigh(candidates: Candidates, index: int, choice: SkillChoice, share: float) -> Admitted:
    """A unit is relevant by its own words and its section's, since code rarely repeats the task's."""
    matches, tree = candidates.matches, candidates.snapshot.tree(choice.id)
    spans = slice(matches.firsts[index] + POLICY, matches.firsts[index + 1])
    unit, section = matches.unit[spans], matches.section[matches.heading[spans]]
    relevance = 0.3 * unit / max(unit.max(), 1e-9) + 0.7 * section / max(section.max(), 1e-9)
    cuts = matches.tokens_at[spans.start : spans.stop + 1]
    tokens = matches.tokens[cuts[0] : cuts[-1]]
    return Admitted(
        choice=choice,
        share=share,
        tree=tree,
        relevance=relevance.tolist(),
        peak=float(relevance[1:].max(initial=0)),
        sizes=list(accumulate((len(unit.text) for unit in tree.units), initial=0)),
        code=list(accumulate((len(unit.text) * ("```" in unit.text) for unit in tree.units), initial=0)),
        rarity=dict(zip(tokens.tolist(), candidates.snapshot.idf[tokens].tolist(), strict=True)),
        tokens=tokens.tolist(),
        tokens_at=(cuts - cuts[0]).tolist(),
    )
