"""A task's candidate skills, with all the evidence that a planner may use."""

from dataclasses import dataclass

import numpy as np

from skillgraph.engine.matches import Matches, match_units
from skillgraph.engine.neighbourhood import SkillEdges, spread
from skillgraph.engine.options import Options
from skillgraph.engine.query import Query
from skillgraph.engine.seeds import best, coarse_evidence
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import Vectors


@dataclass(frozen=True)
class Candidates:
    """Every array has a row for each of `ids`, which are in the order of their `seed` signal.

    `signals` do not depend on which library it is. `pieces` holds the cosine with each piece of the task.
    """

    snapshot: Snapshot
    query: Query
    ids: list[str]
    rows: Ints
    vectors: Vectors
    signals: dict[str, Floats]
    pieces: Floats
    matches: Matches


def find_candidates(snapshot: Snapshot, edges: SkillEdges, query: Query, options: Options) -> Candidates:
    """The snapshot must hold a selectable skill."""
    coarse = coarse_evidence(snapshot, query)
    rows = best(coarse.fused, options.shortlist)
    matches = match_units(snapshot, query, rows)
    signals = {"seed": coarse.fused[rows]} | {name: signal[rows] for name, signal in coarse.signals.items()}
    signals |= matches.signals
    signals["walk"] = spread(edges, rows, signals["seed"], matches, options)
    ids = [snapshot.ids[row] for row in rows.tolist()]
    vectors = np.array([segment.vectors[local] for segment, local in map(snapshot.place, rows.tolist())])
    return Candidates(snapshot, query, ids, rows, vectors, signals, coarse.pieces[rows], matches)
