"""A task, read once into the forms that selection needs."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot
from skillgraph.index.terms import keys, keywords, terms
from skillgraph.models.encoders import Encoder, Vectors, normalise

_PIECE_CHARS = 600
_LEAST_CHARS = 40
_MAX_PIECES = 6
_KEYWORDS = 48  # of a piece
_EMBEDDED_FROM = 3  # pieces; of fewer, the whole task's vector says enough
_MAX_TERMS = 400
_OPENING = 12  # terms into the task, at which a term's weight in `opening` has halved
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # in pasted terminal output, it would join the next word
_BREAK = re.compile(r"(?<=[\n.!?])\s+")


@dataclass(frozen=True, eq=False)
class Query:
    """`terms` are the ids of the task's distinct terms that the library holds, with their `counts` and `idf`.

    `sequence` is the task as positions in `terms`, with -1 for any other term. The first of `vectors` stands
    for the whole task, and any others for its pieces.
    """

    text: str
    stems: frozenset[int]
    terms: Ints
    counts: Floats
    idf: Floats
    sequence: Ints
    piece_terms: NDArray[np.bool_]  # (terms, pieces)
    vectors: Vectors

    @property
    def vector(self) -> Vectors:
        return np.asarray(self.vectors[0])

    @cached_property
    def weights(self) -> Floats:
        return np.asarray((1 + np.log(self.counts)) * self.idf)

    @cached_property
    def opening(self) -> Floats:
        """Weights that favour what the task says first, which is usually what it is about."""
        first = np.zeros(len(self.terms) + 1)
        first[self.sequence[::-1]] = np.arange(len(self.sequence))[::-1]
        return self.idf / (1 + first[:-1] / _OPENING)

    @cached_property
    def pairs(self) -> NDArray[np.bool_]:
        """At a · len(terms) + b, whether term b follows term a somewhere in the task."""
        pairs = np.zeros((len(self.terms) + 1,) * 2, bool)
        pairs[self.sequence[:-1], self.sequence[1:]] = True
        return pairs[:-1, :-1].ravel()


def read_query(text: str, snapshot: Snapshot, encoder: Encoder) -> Query:
    text = text.encode(errors="replace").decode()  # a lone surrogate, from JSON or a terminal
    text = _COLOUR.sub("", text)
    pieces = _pieces(text)
    by_piece = [terms(piece) for piece in pieces]
    stems = [stem for each in by_piece for stem in each]
    distinct, order, counts = np.unique(keys(stems), return_inverse=True, return_counts=True)
    ids = snapshot.term_ids(distinct)
    held = np.flatnonzero(ids >= 0)
    if len(held) > _MAX_TERMS:
        worth = snapshot.idf[ids[held]] * np.log1p(counts[held])
        held = held[np.argsort(-worth, kind="stable")[:_MAX_TERMS]]
    places = np.full(len(distinct), -1)
    places[held] = np.arange(len(held))
    # Of a very long task, the opening, the end and an even sample between count as its pieces.
    chosen = sorted({round(i * (len(pieces) - 1) / (_MAX_PIECES - 1)) for i in range(_MAX_PIECES)})
    piece_terms = np.zeros((len(held) + 1, len(pieces)), bool)
    piece_terms[places[order], np.repeat(np.arange(len(pieces)), list(map(len, by_piece)))] = True
    return Query(
        text=text,
        stems=frozenset(stems),
        terms=ids[held],
        counts=counts[held].astype(np.float32),
        idf=snapshot.idf[ids[held]],
        sequence=places[order],
        piece_terms=piece_terms[:-1, chosen],
        vectors=_embed(text, [pieces[i] for i in chosen], encoder),
    )


def _embed(text: str, pieces: list[str], encoder: Encoder) -> Vectors:
    """A piece is read as its keywords, which are under half its tokens and rank skills better."""
    is_short = len(text) <= _PIECE_CHARS
    if is_short and len(pieces) < _EMBEDDED_FROM:
        return encoder.encode([text])
    gists = [" ".join(keywords(piece)[:_KEYWORDS])[:_PIECE_CHARS] for piece in pieces]
    if is_short:
        return encoder.encode([text, *gists])
    vectors = encoder.encode(gists)
    return np.vstack([normalise(vectors.sum(axis=0) + vectors[0]), vectors])


def _pieces(text: str) -> list[str]:
    """Runs of whole sentences, each of which may be a need of its own."""
    enough = min(max(len(text) / _MAX_PIECES, _LEAST_CHARS), _PIECE_CHARS)
    pieces = [""]
    for sentence in _BREAK.split(text.strip()):
        for start in range(0, max(len(sentence), 1), _PIECE_CHARS):
            part = sentence[start : start + _PIECE_CHARS]
            ends = len(pieces[-1]) >= enough and len(part) > 25
            if pieces[-1] and (ends or len(pieces[-1]) + len(part) > _PIECE_CHARS):
                pieces.append("")
            pieces[-1] += part + " "
    return [piece.strip() for piece in pieces]
