"""Postings: for each term, the skills that hold it, with each skill's side of the score worked out."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, vstack

from skillgraph.index.segment import Floats, Ints, Segment, rarity

# BM25's k1, b and usual length. The length is fixed, so that an overlay scores as its base does.
_BM25 = {"body": (4.0, 0.9, 900), "summary": (1.5, 0.75, 35)}
# A term keeps only the skills that it scores highest, so a query's cost stops growing with the library.
# A term held by more than this many says little about any of the rest.
_KEPT = 2_000
_CHUNK = 500  # skills counted at once, to bound memory


def postings(
    tokens: Ints, tokens_at: Ints, spans_at: Ints, terms: int, base: Segment | None
) -> dict[str, Any]:
    """The Segment fields that hold postings.

    A skill's body is all its spans, and its summary the first two.
    """
    starts, skills = spans_at[:-1], len(spans_at) - 1
    body = _count(tokens, tokens_at[starts], tokens_at[spans_at[1:]], terms)
    summary = _count(tokens, tokens_at[starts], tokens_at[starts + 2], terms)
    frequency = np.diff(body.indptr)
    if base:
        frequency[: len(base.vocabulary)] += base.body_frequency
    idf = rarity(frequency, skills + (len(base) if base else 0))
    tfidf = (1 + np.log(body.data)) * np.repeat(idf, np.diff(body.indptr))
    squares = csc_array((tfidf**2, body.indices, body.indptr), body.shape).sum(axis=1)
    tfidf /= np.sqrt(squares)[body.indices]
    return _field("body", body, tfidf=tfidf) | _field("summary", summary)


def _count(tokens: Ints, starts: Ints, stops: Ints, terms: int) -> csc_array:
    """(skills, terms): how often each term occurs in each run of tokens."""
    chunks = [csr_array((0, terms), dtype=np.float32)]
    for first in range(0, len(starts), _CHUNK):
        runs = [tokens[a:b] for a, b in zip(starts[first : first + _CHUNK], stops[first:], strict=False)]
        held, cuts = np.concatenate(runs), np.cumsum([0, *map(len, runs)], dtype=np.int32)
        chunks.append(csr_array((np.ones(len(held), np.float32), held, cuts), (len(runs), terms)))
        chunks[-1].sum_duplicates()
    return csc_array(vstack(chunks, format="csr"))


def _field(name: str, counts: csc_array, **more: Floats) -> dict[str, Any]:
    k1, b, usual = _BM25[name]
    damping = (k1 * (1 - b + b * counts.sum(axis=1) / usual)).astype(np.float32)
    bm25 = counts.data / (counts.data + damping[counts.indices])
    frequency = np.diff(counts.indptr)
    kept = np.ones(len(bm25), bool)
    for term in np.flatnonzero(frequency > _KEPT):
        start, stop = counts.indptr[term : term + 2]
        kept[start + np.argsort(-bm25[start:stop], kind="stable")[_KEPT:]] = False
    arrays = {
        "frequency": frequency.astype(np.int32),
        "at": np.concatenate([[0], np.cumsum(np.minimum(frequency, _KEPT))]).astype(np.int32),
        "rows": counts.indices[kept].astype(np.int32, copy=False),
        **{score: values[kept] for score, values in {"bm25": bm25, **more}.items()},
    }
    return {f"{name}_{part}": array for part, array in arrays.items()}
