"""Build a segment from parsed skills. All that does not depend on the task is paid for here."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic_core import to_json
from scipy.sparse import csc_array, csr_array

from skillgraph.graph.units import Tree
from skillgraph.index import links
from skillgraph.index.embeddings import embed
from skillgraph.index.probes import SMALL_TALK, WORK
from skillgraph.index.segment import MENTION, Ints, Segment, dump_tree, find, rarity
from skillgraph.index.terms import keys, term, words
from skillgraph.models.encoders import Encoder, Vectors

# BM25's k1, b and usual length. The length is fixed, so that an overlay scores as its base does.
_BM25 = {"body": (4.0, 0.9, 900), "summary": (1.5, 0.75, 35)}


class _Numbering(dict[str, int]):
    """Numbers words by their stems, in order of first sight. 0 is for a word that carries no topic."""

    def __init__(self) -> None:
        self.stems: dict[int, int] = {0: 0}

    def __missing__(self, word: str) -> int:
        self[word] = self.stems.setdefault(term(word), len(self.stems))
        return self[word]


def build_segment(
    trees: Iterable[Tree],
    encoder: Encoder,
    known: Mapping[str, Vectors],
    base: Segment | None = None,
    dead: frozenset[int] = frozenset(),
) -> Segment:
    """Trees are read once and not kept. With a `base`, the result is an overlay that hides its `dead` rows."""
    first = len(base) if base else 0
    numbering = _Numbering()
    labels: list[tuple[str, str]] = []
    manual, summaries, mentions, sections = [], {}, [], array("i")
    blob, trees_at, tokens, tokens_at, spans_at = bytearray(), [0], array("i"), array("q", [0]), [0]
    for tree in trees:
        for text in _spans(tree):
            tokens.extend(filter(None, map(numbering.__getitem__, words(text))))
            tokens_at.append(len(tokens))
        spans_at.append(len(tokens_at) - 1)
        sections.extend(_sections(tree))
        blob += dump_tree(tree)
        trees_at.append(len(blob))
        mentions.append(np.array(list(links.mentions(tree, first + len(labels))), MENTION))
        labels.append((tree.id, tree.digest))
        manual.append(tree.manual)
        if tree.id not in known:
            summaries[tree.id] = tree.summary

    fresh = dict(zip(summaries, embed(encoder, list(summaries.values())), strict=True)) if summaries else {}
    rows = [fresh[id] if id in fresh else known[id] for id, _ in labels]
    vectors = np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)
    vocabulary, ids = _vocabulary(keys(numbering.stems)[1:], base)
    term_ids = ids[np.frombuffer(tokens, np.int32)]
    starts, spans = np.array(tokens_at), np.array(spans_at)
    size = len(vocabulary) + (len(base.vocabulary) if base else 0)
    skills = csr_array((np.ones(len(term_ids), np.float32), term_ids, starts), (len(starts) - 1, size))
    named = np.sort(np.concatenate([*mentions, np.empty(0, MENTION)]), order="key")
    reach, edges = links.link([id for id, _ in labels], vectors, named, base, dead)
    return Segment(
        labels=np.frombuffer(to_json(labels), np.uint8),
        manual=np.array(manual, bool),
        trees=np.frombuffer(blob, np.uint8),
        trees_at=np.array(trees_at),
        vectors=vectors,
        probes=base.probes if base else encoder.encode(SMALL_TALK + WORK) if labels else vectors,
        vocabulary=vocabulary,
        tokens=term_ids,
        tokens_at=starts,
        spans_at=spans,
        sections=np.array(sections, np.int32),
        **_postings(skills, spans, base),
        mentions=named,
        reach=reach,
        edges=edges,
    )


def _spans(tree: Tree) -> list[str]:
    policy, *lower = tree.units
    described = f"{tree.description} {tree.when_to_use}"
    return [tree.name, described, policy.text[tree.body :], *(unit.text for unit in lower)]


def _sections(tree: Tree) -> list[int]:
    sections = [0, 0, 2]
    for position, unit in enumerate(tree.units[1:], 3):
        sections.append(position if unit.kind in ("section", "file", "script") else sections[unit.under + 2])
    return sections


def _vocabulary(seen: Any, base: Segment | None) -> tuple[Any, Ints]:
    """The sorted keys that the base lacks, and the term id for each number that _Numbering gave."""
    old = base.vocabulary if base else seen[:0]
    ids = find(old, seen)
    new = np.sort(seen[ids < 0])
    ids = np.where(ids < 0, len(old) + find(new, seen), ids)
    return new, np.concatenate([[0], ids]).astype(np.int32)


def _postings(spans: csr_array, spans_at: Ints, base: Segment | None) -> dict[str, Any]:
    """`spans` counts terms by span. A skill's body is all its spans, and its summary the first two."""
    count, firsts = len(spans_at) - 1, spans_at[:-1]
    whole = csr_array((spans.data, spans.indices, spans.indptr[spans_at]), (count, spans.shape[1]), copy=True)
    whole.sum_duplicates()
    summary = csr_array(spans[firsts] + spans[firsts + 1])
    frequency = np.bincount(whole.indices, minlength=spans.shape[1])
    if base:
        frequency[: len(base.vocabulary)] += np.diff(base.body_at)
    idf = rarity(frequency, count + (len(base) if base else 0))
    body, brief = whole.tocsc(), summary.tocsc()
    tfidf = (1 + np.log(body.data)) * np.repeat(idf, np.diff(body.indptr))
    norms = np.sqrt(np.bincount(body.indices, tfidf**2, count)).astype(np.float32)
    return {**_bm25("body", body), **_bm25("summary", brief), "body_tfidf": tfidf / norms[body.indices]}


def _bm25(field: str, counts: csc_array) -> dict[str, Any]:
    k1, b, usual = _BM25[field]
    tf, rows = counts.data, counts.indices.astype(np.int32)
    length = (np.bincount(rows, tf, counts.shape[0]) / usual).astype(np.float32)
    return {
        f"{field}_at": counts.indptr.astype(np.int32),
        f"{field}_rows": rows,
        f"{field}_bm25": tf / (tf + k1 * (1 - b + b * length[rows])),
    }
