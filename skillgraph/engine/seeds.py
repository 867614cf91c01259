"""The shortlist: which skills are worth a closer look, by lexical and dense evidence on the whole skill."""

from dataclasses import dataclass

import numpy as np

from skillgraph.engine.query import Query
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot


@dataclass(frozen=True)
class Coarse:
    """By row: each signal, the cosine with each piece of the task, and one score that sums them up."""

    signals: dict[str, Floats]
    pieces: Floats
    fused: Floats


def coarse_evidence(snapshot: Snapshot, query: Query) -> Coarse:
    weights = (1 + np.log(query.counts)) * query.idf
    unit = weights / max(float(np.linalg.norm(weights)), 1e-9)
    cosines = snapshot.similarity(
        np.vstack([query.vector, query.pieces]) if len(query.pieces) > 1 else query.pieces
    )
    pieces = cosines[:, -len(query.pieces) :]
    signals = {
        "bm25": snapshot.match("body_bm25", query.terms, weights),
        "tfidf": snapshot.match("body_tfidf", query.terms, unit),
        "summary_bm25": snapshot.match("summary_bm25", query.terms, weights),
        "summary_tfidf": snapshot.match("summary_tfidf", query.terms, unit),
        "dense": cosines[:, 0],
        "dense_piece": pieces.max(axis=1),
    }
    fused = sum(signal / max(float(signal.max()), 1e-9) for signal in signals.values()) / len(signals)
    return Coarse(signals, pieces, np.where(snapshot.selectable, fused, -np.inf))


def best(scores: Floats, count: int) -> Ints:
    """The positions of the highest finite scores, best first, ties by position."""
    floor = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    above = np.flatnonzero((scores >= floor) & np.isfinite(scores))
    return above[np.argsort(-scores[above], kind="stable")[:count]]
