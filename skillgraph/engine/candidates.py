"""A task's candidate skills, with all the evidence that a planner may use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skillgraph.engine.matches import Matches, match_units
from skillgraph.engine.neighbourhood import SkillEdges, spread
from skillgraph.engine.options import Options
from skillgraph.engine.query import Query
from skillgraph.engine.seeds import Coarse, best, coarse_evidence, piece_fit
from skillgraph.index import links
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import Vectors

_FOR_EACH_PIECE = 3
_NEIGHBOURS_OF = 8  # the best seeds, whose prerequisites and co-used skills join the shortlist
_NEIGHBOURS = 8


@dataclass(frozen=True)
class Candidates:
    """Every array has a row for each of `ids`, which are in the order of their `seed` signal.

    `signals` do not depend on which library it is. The `piece_` arrays have a column for each piece of
    the task. `lateral` holds the edges among the candidates, whose ends are places in `ids`.
    """

    snapshot: Snapshot
    query: Query
    ids: list[str]
    rows: Ints
    vectors: Vectors
    signals: dict[str, Floats]
    piece_dense: Floats
    piece_bm25: Floats
    matches: Matches
    lateral: NDArray[np.void]


def find_candidates(
    snapshot: Snapshot, edges: SkillEdges, query: Query, options: Options, also: Sequence[str] = ()
) -> Candidates:
    """The snapshot must hold a selectable skill. `also` names skills to consider whatever their seed score."""
    coarse = coarse_evidence(snapshot, query)
    rows = _shortlist(coarse, edges, options, [snapshot.rows[id] for id in also if id in snapshot])
    matches, lateral = match_units(snapshot, query, rows), edges.among(rows)
    signals = {"seed": coarse.fused[rows]} | {name: signal[rows] for name, signal in coarse.signals.items()}
    signals |= matches.signals
    signals["walk"] = np.zeros(len(rows))
    if options.walk:
        signals["walk"] = spread(
            query, signals["seed"], matches, lateral, edges.degrees[rows], options.degree_correction
        )
    ids = [snapshot.ids[row] for row in rows.tolist()]
    vectors = np.array([segment.vectors[local] for segment, local in map(snapshot.place, rows.tolist())])
    return Candidates(
        snapshot,
        query,
        ids,
        rows,
        vectors,
        signals,
        coarse.piece_dense[rows],
        coarse.piece_bm25[rows],
        matches,
        lateral,
    )


def _shortlist(coarse: Coarse, edges: SkillEdges, options: Options, also: list[int]) -> Ints:
    """The best seeds, the best for each piece of a long task, and what the very best lead to."""
    parts = [best(coarse.fused, options.shortlist), np.array(also, np.int64)]
    if coarse.piece_dense.shape[1] > 1:
        for dense, bm25 in zip(coarse.piece_dense.T, coarse.piece_bm25.T, strict=True):
            parts.append(best(piece_fit(dense, bm25) + 0.1 * coarse.fused, _FOR_EACH_PIECE))
    if options.walk:
        onward = edges.leaving(parts[0][:_NEIGHBOURS_OF])
        parts.append(
            onward["target"][(onward["kind"] == links.NEEDS) | (onward["kind"] == links.CO_USED)][
                :_NEIGHBOURS
            ]
        )
    rows = np.unique(np.concatenate(parts))
    return rows[best(coarse.fused[rows], len(rows))]
