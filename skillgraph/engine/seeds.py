"""The shortlist: which skills are worth a closer look, by lexical and dense evidence on the whole skill."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from skillgraph.engine.query import Query
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot

_SHARES = {"bm25": 0.3, "tfidf": 0.2, "summary_bm25": 0.1, "dense": 0.2, "dense_piece": 0.2}


@dataclass(frozen=True)
class Coarse:
    """By row: each signal, and one score that sums them up. By row and piece of the task: cosine and BM25."""

    signals: dict[str, Floats]
    fused: Floats
    piece_dense: Floats
    piece_bm25: Floats


def coarse_evidence(snapshot: Snapshot, query: Query) -> Coarse:
    direction = query.weights / max(float(np.linalg.norm(query.weights)), 1e-9)
    vectors, weights, pieces = query.pieces, query.weights[:, None], len(query.pieces)
    if pieces > 1:
        vectors = np.vstack([query.vector, vectors])
        weights = np.hstack([weights, query.piece_terms * query.idf[:, None]])
    cosines = snapshot.calibrated(snapshot.similarity(vectors))
    bm25 = snapshot.match("body_bm25", query.terms, weights)
    signals = {
        "bm25": bm25[:, 0],
        "tfidf": snapshot.match("body_tfidf", query.terms, direction),
        "summary_bm25": snapshot.match("summary_bm25", query.terms, query.weights),
        "dense": cosines[:, 0],
        "dense_piece": reduce(np.maximum, cosines.T),
    }
    fused = np.zeros(len(cosines), np.float32)
    for name, signal in signals.items():
        fused += signal * (_SHARES[name] / max(float(signal.max(where=snapshot.selectable, initial=0)), 0.01))
    fused[~snapshot.selectable] = -np.inf
    return Coarse(signals, fused, cosines[:, -pieces:], bm25[:, -pieces:])


def piece_fit(dense: Floats, bm25: Floats) -> Floats:
    """(skills, pieces): how well each skill suits each piece of the task, read alone."""
    return dense + 0.5 * bm25 / np.maximum(bm25.max(axis=0), 3.0)


def best(scores: Floats, count: int) -> Ints:
    """The positions of the highest finite scores, best first, ties by position."""
    floor = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    above = np.flatnonzero((scores >= floor) & np.isfinite(scores))
    return above[np.argsort(-scores[above], kind="stable")[:count]]
