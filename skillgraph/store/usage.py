"""The record of use in the graph: counts by skill, reported outcomes and CO_USED edges."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from skillgraph.store.connection import Store, Tx

SUCCESS = 0.5  # a run succeeded if its reward is above this


def deliver(
    store: Store,
    journal: str,
    token: str,
    tallies: Sequence[dict[str, Any]],
    outcomes: Sequence[dict[str, Any]],
) -> None:
    """Add a journal's parcel, once however often it is sent. An outcome's `task` is a node, or None."""
    successes = [sorted(outcome["skills"]) for outcome in outcomes if outcome["reward"] > SUCCESS]
    pairs = Counter(pair for skills in successes for pair in combinations(skills, 2))

    def add(tx: Tx) -> None:
        if not tx.run("serve/claim_parcel", journal=journal, token=token):
            return
        tx.run("serve/add_tallies", tallies=sorted(tallies, key=lambda tally: tally["skill"]))
        if stored := [outcome for outcome in outcomes if outcome["task"]]:
            tx.run("serve/add_outcomes", outcomes=stored)
        if pairs:
            tx.run("serve/add_co_use", pairs=[{"a": a, "b": b, "n": n} for (a, b), n in pairs.items()])

    if pairs:
        store.record(add)  # selection reads these edges
    else:
        store.transact(add)
