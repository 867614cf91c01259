"""Where a task's terms and phrases occur inside the shortlisted skills, unit by unit."""

from dataclasses import dataclass

import numpy as np

from skillgraph.engine.query import Query
from skillgraph.index.segment import Floats, Ints, runs
from skillgraph.index.snapshot import Snapshot

NAME, DESCRIPTION, POLICY = range(3)  # a skill's first spans; the unit at position p is span POLICY + p

# The usual number of terms in a skill, a section and a unit.
_SKILL, _SECTION, _UNIT = 900, 90, 25


@dataclass(frozen=True)
class Matches:
    """The spans of all the shortlisted skills, end to end. Skill i has those from `firsts[i]` on.

    `tokens` are their term ids, cut at `tokens_at`. By span: `owner` is its skill, `heading` the span of
    the heading that it stands under, `unit` its BM25 score, and `section`, on a heading, the score of all
    that stands directly under it. `use` is (skills, query terms), in [0, 1): how much a skill uses a term.
    """

    firsts: Ints
    tokens: Ints
    tokens_at: Ints
    owner: Ints
    heading: Ints
    unit: Floats
    section: Floats
    use: Floats
    signals: dict[str, Floats]  # by skill


def match_units(snapshot: Snapshot, query: Query, rows: Ints) -> Matches:
    tokens, lengths, heading, firsts = _gather(snapshot, rows)
    skills, size = len(rows), len(query.terms)
    owner = np.repeat(np.arange(skills), np.diff(firsts))
    tokens_at = np.concatenate([[0], np.cumsum(lengths)])
    places = np.zeros(len(snapshot.idf), np.int16)
    places[query.terms] = np.arange(1, size + 1)
    found = places.take(tokens)
    at = np.flatnonzero(found)
    term, span = found[at].astype(np.int64) - 1, np.repeat(np.arange(len(lengths)), lengths)[at]
    whose = owner[span]
    in_summary = span - firsts[whose] < POLICY
    length = np.diff(tokens_at[firsts]) / _SKILL

    counts = np.bincount(whose * size + term, 1 + 2.0 * in_summary, skills * size).reshape(skills, size)
    use = counts / (counts + 3 * (0.05 + 0.95 * length[:, None]))
    unit = _bm25(span, term, query.weights, lengths / _UNIT)
    times = 1 + 2 * (
        (heading[span] == span) & (span - firsts[whose] > POLICY)
    )  # a heading's words count thrice
    sizes = np.bincount(heading, lengths, len(lengths)) / _SECTION
    section = _sections(query, np.repeat(heading[span], times), np.repeat(term, times), owner, sizes)

    # Pairs of terms that are neighbours in the task too. A pair is rare if few of these skills hold it.
    pair = term[:-1] * size + term[1:]
    hit = np.flatnonzero((np.diff(at) == 1) & (span[:-1] == span[1:]) & query.pairs[pair])
    pairs, pair = np.unique(pair[hit], return_inverse=True)
    held = np.zeros((len(pairs), skills), bool)
    held[pair, whose[hit]] = True
    left, right = np.divmod(pairs, max(size, 1))
    rarity = np.sqrt(query.idf[left] + query.idf[right]) * np.log1p(40 / held.sum(axis=1))
    top = in_summary[hit]

    signals = {
        "opening": use @ query.opening,
        "unit": np.maximum.reduceat(unit, firsts[:-1]),
        "section": np.maximum.reduceat(section, firsts[:-1]),
        "phrase": _bm25(whose[hit], pair, rarity, length),
        "summary_phrase": _bm25(whose[hit][top], pair[top], rarity, np.ones(skills)),
    }
    for name, offset in ("name_said", NAME), ("description_said", DESCRIPTION):
        signals[name] = _said(
            snapshot.idf, tokens, found, tokens_at[firsts[:-1] + offset], lengths[firsts[:-1] + offset]
        )
    return Matches(firsts, tokens, tokens_at, owner, heading, unit, section, use, signals)


def _gather(snapshot: Snapshot, rows: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    tokens, starts, ends, headings, firsts = [], [], [], [], [0]
    for segment, local in map(snapshot.place, rows.tolist()):
        low, high = segment.spans_at[local : local + 2].tolist()
        tokens.append(segment.tokens[segment.tokens_at[low] : segment.tokens_at[high]])
        starts.append(segment.tokens_at[low:high])
        ends.append(segment.tokens_at[low + 1 : high + 1])
        headings.append(segment.sections[low:high])
        firsts.append(firsts[-1] + high - low)
    heading = np.concatenate(headings) + np.repeat(firsts[:-1], np.diff(firsts))
    return np.concatenate(tokens), np.concatenate(ends) - np.concatenate(starts), heading, np.array(firsts)


def _saturated(document: Ints, term: Ints, length: Floats) -> tuple[Ints, Ints, Floats]:
    """From occurrences: each document and term that meet, and BM25's share.

    `length` is against the usual one.
    """
    pairs, count = np.unique((document.astype(np.int64) << 20) | term, return_counts=True)
    documents = pairs >> 20
    return documents, pairs & (2**20 - 1), count / (count + 1.2 * (0.4 + 0.6 * length[documents]))


def _bm25(document: Ints, term: Ints, weights: Floats, length: Floats) -> Floats:
    documents, terms, shares = _saturated(document, term, length)
    return np.bincount(documents, shares * weights[terms], len(length)).astype(np.float64)


def _sections(query: Query, section: Ints, term: Ints, owner: Ints, length: Floats) -> Floats:
    """BM25 by section, where a word that is all over its skill counts less."""
    sections, terms, shares = _saturated(section, term, length)
    in_skill = owner[sections] * len(query.terms) + terms
    weights = query.weights[terms] / np.sqrt(np.bincount(in_skill)[in_skill])
    return np.bincount(sections, shares * weights, len(length)).astype(np.float64)


def _said(idf: Floats, tokens: Ints, found: Ints, starts: Ints, lengths: Ints) -> Floats:
    """For each run of tokens, the share of it that the task says too, by rarity."""
    run = np.repeat(np.arange(len(starts)), lengths)
    inside = runs(starts, lengths)
    weights = idf[tokens[inside]]
    said = np.bincount(run, weights * (found[inside] > 0), len(starts))
    return said / np.maximum(np.bincount(run, weights, len(starts)), 1e-9)
