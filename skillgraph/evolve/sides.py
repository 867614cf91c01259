"""Each task is on the writing side or the confirming side, for good."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Side = Literal["writing", "confirming"]

_COPIES = 2  # up to this many tasks of one wording are one task; more are a kind of task


class Seat(NamedTuple):
    """`key` stands for a task's whole record, and `wording` for its text."""

    key: str
    wording: str


def identities(seats: Iterable[Seat]) -> dict[Seat, str]:
    """Tasks with one identity are copies of each other."""
    listed = list(seats)
    counts = Counter(seat.wording for seat in listed)
    return {seat: seat.wording if counts[seat.wording] <= _COPIES else seat.key for seat in listed}


def assign(rankings: Mapping[Seat, list[str]], known: Mapping[Seat, Side]) -> dict[Seat, Side]:
    """A task keeps its side, also under a new id. New tasks are sorted by their ranking of skills and dealt in
    turn, so that each kind of task is split evenly, as chance would not do with ten of a kind.
    """
    worded = defaultdict(set)
    for seat, side in known.items():
        worded[seat.wording].add(side)
    sides = {
        seat: known.get(seat) or next(iter(worded[seat.wording]))
        for seat in rankings
        if seat in known or len(worded[seat.wording]) == 1
    }
    turns: list[Side] = ["confirming", "writing"]
    if 2 * sum(side == "confirming" for side in sides.values()) > len(sides):
        turns.reverse()
    dealt: dict[str, Side] = {}
    identity = identities(rankings)
    for seat in sorted(
        rankings.keys() - sides.keys(), key=lambda seat: (rankings[seat][:2], seat.wording, seat.key)
    ):
        sides[seat] = dealt.setdefault(identity[seat], turns[len(dealt) % 2])
    return sides
