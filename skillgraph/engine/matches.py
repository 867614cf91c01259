"""Where a task's terms and phrases occur inside the shortlisted skills, unit by unit."""

from dataclasses import dataclass

import numpy as np

from skillgraph.engine.query import Query
from skillgraph.index.segment import Floats, Ints
from skillgraph.index.snapshot import Snapshot

NAME, DESCRIPTION, POLICY = range(3)  # a skill's first spans; the unit at position p is span POLICY + p


@dataclass(frozen=True)
class Matches:
    """The spans of all the shortlisted skills, end to end. Skill i has those from `firsts[i]` on.

    `tokens` are their term ids, cut at `tokens_at`. By span: `unit` is its BM25 score, `section` that of
    all that shares its heading (on the heading's span, else 0), and `heading` the span of that heading.
    """

    firsts: Ints
    tokens: Ints
    tokens_at: Ints
    heading: Ints
    unit: Floats
    section: Floats
    signals: dict[str, Floats]  # by skill


def match_units(snapshot: Snapshot, query: Query, rows: Ints) -> Matches:
    tokens, lengths, heading, firsts = _gather(snapshot, rows)
    owner = np.repeat(np.arange(len(rows)), np.diff(firsts))
    tokens_at = np.concatenate([[0], np.cumsum(lengths)])
    places = np.zeros(len(snapshot.idf), np.int16)
    places[query.terms] = np.arange(1, len(query.terms) + 1)
    found = places[tokens]
    at = np.flatnonzero(found)
    term, span = found[at].astype(np.int64) - 1, np.repeat(np.arange(len(lengths)), lengths)[at]
    weights = (1 + np.log(query.counts)) * query.idf
    unit = _bm25(span, term, weights, lengths / 25)
    section = _bm25(heading[span], term, weights, np.bincount(heading, lengths, len(lengths)) / 90)
    signals = {
        "unit": np.maximum.reduceat(unit, firsts[:-1]),
        "section": np.maximum.reduceat(section, firsts[:-1]),
        **_phrases(query, at, term, span, owner, firsts, np.diff(tokens_at[firsts])),
    }
    for name, offset in ("name", NAME), ("description", DESCRIPTION):
        spans = firsts[:-1] + offset
        whose = np.repeat(np.arange(len(rows)), lengths[spans])
        inside = np.arange(len(whose)) + np.repeat(
            tokens_at[spans] - np.cumsum(lengths[spans]) + lengths[spans], lengths[spans]
        )
        idf = snapshot.idf[tokens[inside]]
        said = np.bincount(whose, idf * (found[inside] > 0), len(rows))
        signals[f"{name}_said"] = said / np.maximum(np.bincount(whose, idf, len(rows)), 1e-9)
    return Matches(firsts, tokens, tokens_at, heading, unit, section, signals)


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


def _bm25(document: Ints, term: Ints, weights: Floats, length: Floats) -> Floats:
    """Scores of documents from their occurrences of terms. `length` is relative to the usual one."""
    pairs, count = np.unique((document << 20) | term, return_counts=True)
    documents = pairs >> 20
    saturated = count / (count + 1.2 * (0.4 + 0.6 * length[documents]))
    return np.bincount(documents, saturated * weights[pairs & (2**20 - 1)], len(length)).astype(np.float64)


def _phrases(
    query: Query, at: Ints, term: Ints, span: Ints, owner: Ints, firsts: Ints, lengths: Ints
) -> dict[str, Floats]:
    """BM25 on pairs of terms that are neighbours in the task too. A pair is rare if few of these skills hold it."""
    size, skills = len(query.terms), len(lengths)
    left, right = query.sequence[:-1], query.sequence[1:]
    asked = np.zeros(size * size, bool)
    asked[(left * size + right)[(left >= 0) & (right >= 0)]] = True
    pair = term[:-1] * size + term[1:]
    hit = (np.diff(at) == 1) & (span[:-1] == span[1:]) & asked[pair]
    distinct, pair = np.unique(pair[hit], return_inverse=True)
    span = span[:-1][hit]
    holders = np.bincount(np.unique(pair * skills + owner[span]) // skills, minlength=len(distinct))
    weights = np.sqrt(query.idf[distinct // max(size, 1)] + query.idf[distinct % max(size, 1)]) * np.log1p(
        40 / holders
    )
    top = span - firsts[owner[span]] < POLICY
    return {
        "phrase": _bm25(owner[span], pair, weights, lengths / 900),
        "summary_phrase": _bm25(owner[span][top], pair[top], weights, np.ones(skills)),
    }
