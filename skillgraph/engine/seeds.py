"""The seeds: which skills are worth a closer look, by lexical and dense evidence on the whole skill."""

from dataclasses import dataclass

import numpy as np

from skillgraph.engine.query import Query
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot

_SHARES = {"bm25": 0.3, "tfidf": 0.2, "summary_bm25": 0.1, "dense": 0.2, "dense_piece": 0.2}
_POOL, _POOL_FOR_EACH_PIECE = 200, 20


@dataclass(frozen=True)
class Evidence:
    """For some skills: each signal, with `seed` summing the others up, and by piece the cosine and BM25."""

    signals: dict[str, Floats]
    piece_dense: Floats
    piece_bm25: Floats
    vectors: Floats


class Seeds:
    """One task's evidence. Over the whole library it is rough and cheap; for given rows it is exact."""

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        self._snapshot, self._pieces = snapshot, len(query.pieces)
        # The first column is the whole task, and the last ones are its pieces.
        self._vectors, weights = query.pieces, query.weights[:, None]
        if self._pieces > 1:
            self._vectors = np.vstack([query.vector, query.pieces])
            weights = np.hstack([weights, query.piece_terms * query.idf[:, None]])
        direction = query.weights / max(float(np.linalg.norm(query.weights)), 1e-9)
        self._bm25 = snapshot.match("body_bm25", query.terms, weights)
        self._tfidf = snapshot.match("body_tfidf", query.terms, direction)
        self._summary = snapshot.match("summary_bm25", query.terms, query.weights)

    def pool(self) -> Ints:
        """A few hundred selectable rows, among which the best are all but sure to be."""
        selectable = self._snapshot.selectable
        cosines = self._snapshot.rough_similarity(self._vectors)
        if cosines is None:
            return np.flatnonzero(selectable)
        bm25 = np.ascontiguousarray(self._bm25.T)
        fused = _fuse(self._signals(slice(None), cosines, bm25))
        fused[~selectable] = -np.inf
        parts = [best(fused, _POOL)]
        if self._pieces > 1:
            fits = piece_fit(cosines[1:].T, bm25[1:].T).T
            parts += [best(fit + 0.1 * fused, _POOL_FOR_EACH_PIECE) for fit in fits]
        return np.unique(np.concatenate(parts))

    def evidence(self, rows: Ints) -> Evidence:
        vectors, bm25 = self._snapshot.vectors(rows), self._bm25[rows]
        cosines = self._snapshot.calibrated(np.vecdot(vectors[:, None], self._vectors))
        signals = self._signals(rows, cosines.T, bm25.T)
        pieces = slice(-self._pieces, None)
        return Evidence({"seed": _fuse(signals)} | signals, cosines[:, pieces], bm25[:, pieces], vectors)

    def _signals(self, rows: Ints | slice, cosines: Floats, bm25: Floats) -> dict[str, Floats]:
        values = bm25[0], self._tfidf[rows], self._summary[rows], cosines[0], cosines.max(axis=0)
        return dict(zip(_SHARES, values, strict=True))


def _fuse(signals: dict[str, Floats]) -> Floats:
    fused = np.zeros(len(signals["dense"]), np.float32)
    for name, signal in signals.items():
        fused += signal * (_SHARES[name] / max(float(signal.max()), 0.01))
    return fused


def piece_fit(dense: Floats, bm25: Floats) -> Floats:
    """(skills, pieces): how well each skill suits each piece of the task, read alone."""
    return np.asarray(dense + bm25 * (0.5 / np.maximum(bm25.max(axis=0), 3.0)))


def best(scores: Floats, count: int) -> Ints:
    """The positions of the highest finite scores, best first, ties by position."""
    floor = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    above = np.flatnonzero(scores >= floor if floor > -np.inf else scores > floor)
    return above[np.argsort(-scores[above], kind="stable")[:count]]
