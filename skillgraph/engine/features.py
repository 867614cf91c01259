"""The inputs of the general planner. None tells a skill's collection, length or house style."""

import numpy as np

from skillgraph.engine.candidates import Candidates
from skillgraph.engine.seeds import piece_fit
from skillgraph.index import links
from skillgraph.index.probes import SMALL_TALK
from skillgraph.index.segment import Floats

# These are divided by the task's best. The rest are shares already.
_RELATIVE = ("bm25", "tfidf", "dense", "dense_piece", "opening", "unit", "phrase", "summary_phrase", "walk")
LEAD = (*_RELATIVE, "name_said", "description_said")
PARTNER = ("bias", "behind", "chance", "terms", "linked")
NEED = ("bias", "behind", "gain", "dense", "served", "margin", "alike", "said", "pieces")
TALK = ("bias", "talk", "work", "dense", "terms", "topical", "size")
COVER = ("bias", "dense", "dense_piece", "covered", "said", "margin", "size")


def lead_features(candidates: Candidates) -> Floats:
    """(candidates, LEAD): which skill suits the task best."""
    table = np.array([candidates.signals[name] for name in LEAD]).T
    relative = table[:, : len(_RELATIVE)]
    relative /= np.maximum(relative.max(axis=0), 0.05)
    return table


def partner_features(candidates: Candidates, logits: Floats, walk_weight: float) -> Floats:
    """(candidates, PARTNER): whether a skill is wanted beside the leader, on the task as a whole."""
    # The walk sets rivals apart, which is right for the first place and wrong for partners.
    flat = logits - walk_weight * lead_features(candidates)[:, LEAD.index("walk")]
    lateral, linked = candidates.lateral, np.zeros(len(logits))
    onward = lateral[(lateral["source"] == logits.argmax()) & (lateral["kind"] != links.SIMILAR)]
    linked[onward["target"]] = onward["weight"]
    ones, length = np.ones(len(logits)), np.log1p(min(len(candidates.query.sequence), 100))
    return np.array([ones, (flat - flat.max()) / 4, _softmax(logits), ones * length, linked]).T


class NeedFeatures:
    """Whether a piece of the task states a need that the skills already taken do not meet."""

    def __init__(self, candidates: Candidates, logits: Floats) -> None:
        self._candidates = candidates
        self._behind = np.maximum(logits - logits.max(), -12.0)
        self._fit = piece_fit(candidates.piece_dense, candidates.piece_bm25)
        self._fit += 0.4 * candidates.signals["description_said"][:, None]
        self.champions = self._fit.argmax(axis=0)  # for each piece, the best skill

    def given(self, taken: list[int]) -> Floats:
        """(pieces, NEED), each row for that piece's champion."""
        candidates, best, pieces = self._candidates, self.champions, np.arange(len(self.champions))
        columns = [
            np.ones(len(best)),
            self._behind[best] / 4,
            (self._fit[best, pieces] - self._fit[taken].max(axis=0)) * 3,
            candidates.piece_dense[best, pieces] * 4,
            candidates.piece_dense[taken].max(axis=0) * 4,
            _softmax(self._fit * 10).max(axis=0),
            (candidates.vectors[best] @ candidates.vectors[taken].T).max(axis=1) * 2,
            candidates.signals["description_said"][best] * 2,
            np.log((best[:, None] == best).sum(axis=0)),
        ]
        return np.array(columns).T


def _softmax(logits: Floats) -> Floats:
    """Down each column."""
    raised = np.exp(logits - logits.max(axis=0))
    return np.asarray(raised / raised.sum(axis=0))


def gate_features(candidates: Candidates, logits: Floats) -> dict[str, float]:
    """Whether any skill applies, from how well the leader fits in absolute terms."""
    snapshot, query, signals = candidates.snapshot, candidates.query, candidates.signals
    leader = int(logits.argmax())
    # A term that no skill holds is as rare as can be, and is not covered.
    unknown = (query.sequence < 0).sum() * np.log1p(len(snapshot.ids))
    probes = snapshot.calibrated(snapshot.segments[0].probes @ query.vector)
    return {
        "bias": 1.0,
        "talk": 4 * float(probes[: len(SMALL_TALK)].max()),
        "work": 4 * float(probes[len(SMALL_TALK) :].max()),
        "dense": 4 * float(signals["dense"][leader] + signals["dense"].max()) / 2,
        "dense_piece": 4 * float(signals["dense_piece"][leader]),
        "covered": 3
        * float(candidates.matches.use[leader] @ query.weights / (query.weights.sum() + unknown + 2)),
        "said": 3 * float(signals["description_said"][leader]),
        "margin": float(_softmax(logits).max()),
        "topical": float(np.log1p(snapshot.topicality(query.terms) @ query.idf)),
        "terms": float(np.log1p(min(len(query.sequence), 100))),
        "size": float(np.log10(np.clip(len(snapshot), 5, 10_000))),
    }
