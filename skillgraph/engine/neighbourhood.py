"""The part of the graph around a task's seeds, and the walk over it."""

import numpy as np
from scipy.sparse import csr_array

from skillgraph.engine.matches import Matches
from skillgraph.engine.options import Options
from skillgraph.engine.walk import walk
from skillgraph.index import links
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot


class SkillEdges:
    """A snapshot's lateral edges, lifted from units to their skills."""

    def __init__(self, snapshot: Snapshot) -> None:
        edges = snapshot.edges[snapshot.edges["kind"] != links.PART]
        size = len(snapshot.ids)
        one_way = csr_array((edges["weight"], (edges["source"], edges["target"])), (size, size))
        self.weights = csr_array(one_way + one_way.T)
        self.degrees = self.weights.sum(axis=0)


def spread(edges: SkillEdges, rows: Ints, seeds: Floats, matches: Matches, options: Options) -> Floats:
    start = np.exp(8 * (seeds - seeds.max()))
    if not options.walk:
        return start / start.sum()
    return walk(
        edges.weights[rows][:, rows], start, 0.5, options.degree_correction, edges.degrees[rows], 1e-3
    )
