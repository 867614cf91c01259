"""A task, read once into the forms that selection needs."""

import re
from dataclasses import dataclass

import numpy as np

from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot
from skillgraph.index.terms import keys, terms
from skillgraph.models.encoders import Encoder, Vectors, normalise

_PIECE_CHARS = 600
_MAX_PIECES = 6
_MAX_TERMS = 400
_BREAK = re.compile(r"(?<=[\n.!?])\s+")


@dataclass(frozen=True)
class Query:
    """`terms` are the ids of the task's distinct terms that the library holds, with their `counts` and `idf`.

    `sequence` is the task as positions in `terms`, with -1 for any other term. `pieces` has a vector for
    each part of a long task, the opening first, and `vector` stands for the whole.
    """

    text: str
    stems: frozenset[int]
    terms: Ints
    counts: Floats
    idf: Floats
    sequence: Ints
    pieces: Vectors
    vector: Vectors


def read_query(text: str, snapshot: Snapshot, encoder: Encoder) -> Query:
    text = text.encode(errors="replace").decode()  # a lone surrogate, from JSON or a terminal
    stems = terms(text)
    distinct, order, counts = np.unique(keys(stems), return_inverse=True, return_counts=True)
    ids = snapshot.term_ids(distinct)
    held = np.flatnonzero(ids >= 0)
    if len(held) > _MAX_TERMS:
        held = held[np.argsort(-snapshot.idf[ids[held]] * np.log1p(counts[held]), kind="stable")[:_MAX_TERMS]]
    places = np.full(len(distinct), -1)
    places[held] = np.arange(len(held))
    pieces = encoder.encode(_pieces(text))
    return Query(
        text=text,
        stems=frozenset(stems),
        terms=ids[held],
        counts=counts[held].astype(np.float32),
        idf=snapshot.idf[ids[held]],
        sequence=places[order],
        pieces=pieces,
        vector=normalise(pieces.sum(axis=0) + pieces[0]),
    )


def _pieces(text: str) -> list[str]:
    """Runs of whole sentences. Of a very long task, the opening, the end and an even sample between."""
    pieces = [""]
    for sentence in _BREAK.split(text.strip()):
        if pieces[-1] and len(pieces[-1]) + len(sentence) > _PIECE_CHARS:
            pieces.append("")
        pieces[-1] += sentence + " "
    chosen = np.unique(np.linspace(0, len(pieces) - 1, _MAX_PIECES).round().astype(int))
    return [pieces[i][: 2 * _PIECE_CHARS].strip() for i in chosen]
