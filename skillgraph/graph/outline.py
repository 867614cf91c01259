"""A tree's shape, as graphs and listings show it."""

from collections import Counter
from collections.abc import Iterator

from skillgraph.graph.units import Tree


def containment(tree: Tree) -> Iterator[tuple[int, int, int]]:
    """The positions of each parent and child, and the child's order among its siblings."""
    siblings = Counter[int]()
    for position, unit in enumerate(tree.units[1:], 1):
        yield unit.parent, position, siblings[unit.parent]
        siblings[unit.parent] += 1
