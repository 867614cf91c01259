"""A task's candidate skills, with all the evidence that a planner may use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skillgraph.engine.matches import Matches, match_units
from skillgraph.engine.neighbourhood import SkillEdges, spread
from skillgraph.engine.options import Options
from skillgraph.engine.query import Query
from skillgraph.engine.seeds import Seeds
from skillgraph.index import links
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot

_FOR_EACH_PIECE = 3
_NEIGHBOURS_OF = 8  # the best seeds, whose prerequisites and co-used skills join the shortlist
_NEIGHBOURS = 8


@dataclass(frozen=True)
class Candidates:
    """Every array has an entry for each of `ids`, which begin with the best seeds, in order.

    `signals` do not depend on which library it is. The `piece_` arrays are as in seeds.Evidence.
    `lateral` holds the edges among the candidates, whose ends are places in `ids`.
    """

    snapshot: Snapshot
    query: Query
    ids: list[str]
    rows: Ints
    vectors: Floats
    signals: dict[str, Floats]
    piece_dense: Floats
    piece_fit: Floats
    matches: Matches
    lateral: NDArray[np.void]


def find_candidates(
    snapshot: Snapshot, edges: SkillEdges, query: Query, options: Options, also: Sequence[str] = ()
) -> Candidates:
    """The snapshot must hold a selectable skill. `also` names skills to consider whatever their seeds."""
    seeds = Seeds(snapshot, query)
    named = [row for id in also if (row := snapshot.rows.get(id)) is not None and snapshot.selectable[row]]
    rows = _shortlist(seeds, edges, options, named)
    evidence, matches, lateral = seeds.evidence(rows), match_units(snapshot, query, rows), edges.among(rows)
    signals = evidence.named() | matches.signals | {"walk": np.zeros(len(rows))}
    if options.walk:
        degrees = edges.degrees[rows]
        signals["walk"] = spread(query, signals["seed"], matches, lateral, degrees, options.degree_correction)
    ids = [snapshot.ids[row] for row in rows.tolist()]
    pieces = evidence.piece_dense, evidence.piece_fit
    return Candidates(snapshot, query, ids, rows, snapshot.vectors(rows), signals, *pieces, matches, lateral)


def _shortlist(seeds: Seeds, edges: SkillEdges, options: Options, also: list[int]) -> Ints:
    """The best seeds in order, the best for each piece of the task, and what the very best lead to."""
    pool = seeds.pool()
    evidence = seeds.evidence(pool)
    parts = [pool[(-evidence.seed).argsort(kind="stable")[: options.shortlist]]]
    if len(evidence.piece_fit) > 1:
        misfits = -0.1 * evidence.seed - evidence.piece_fit
        parts.append(pool[misfits.argsort(kind="stable")[:, :_FOR_EACH_PIECE].T.ravel()])
    if options.walk:
        onward = edges.leaving(parts[0][:_NEIGHBOURS_OF])
        wanted = (onward["kind"] == links.NEEDS) | (onward["kind"] == links.CO_USED)
        parts.append(onward["target"][wanted][:_NEIGHBOURS])
    return np.array(list(dict.fromkeys([*np.concatenate(parts).tolist(), *also])))
