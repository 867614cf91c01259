"""Build a segment from parsed skills. All that does not depend on the task is paid for here."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic_core import to_json
from scipy.sparse import csr_array

from skillgraph.graph.units import Tree
from skillgraph.index import links
from skillgraph.index.embeddings import embed
from skillgraph.index.segment import MENTION, Ints, Segment, dump_tree, find, rarity
from skillgraph.index.terms import keys, term, words
from skillgraph.models.encoders import Encoder, Vectors

# BM25's constants. Lengths are judged against fixed ones, so that an overlay scores as its base does.
_K1, _B = 1.5, 0.75
_USUAL_TERMS = {"body": 900, "summary": 35}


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
    arrays = {}
    for field, counts in ("body", whole), ("summary", summary):
        by_term = counts.tocsc()
        tf, rows = by_term.data, by_term.indices.astype(np.int32)
        length = (np.bincount(rows, tf, count) / _USUAL_TERMS[field]).astype(np.float32)
        tfidf = (1 + np.log(tf)) * np.repeat(idf, np.diff(by_term.indptr))
        arrays |= {
            f"{field}_at": by_term.indptr.astype(np.int32),
            f"{field}_rows": rows,
            f"{field}_bm25": tf / (tf + _K1 * (1 - _B + _B * length[rows])),
            f"{field}_tfidf": tfidf / np.sqrt(np.bincount(rows, tfidf**2, count)).astype(np.float32)[rows],
        }
    return arrays
