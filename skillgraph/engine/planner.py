"""Planners score candidates, and say from which score a skill is admitted."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skillgraph.engine.candidates import Candidates
from skillgraph.index.segment import Floats


@dataclass(frozen=True)
class Plan:
    """`scores` has one in [0, 1] for each candidate; higher is better.

    A task gets skills if `chance`, the belief that any applies, reaches `floor`. Then every candidate
    that scores `threshold` or more is admitted, up to `most`. From `compatible` on, a skill is injected
    as it is if it fits. With `companions`, near-copies of an admitted skill are kept out, and its
    prerequisites and the best skills for other parts of a long task are brought in.
    """

    scores: Floats
    chance: float
    floor: float
    threshold: float
    compatible: float = 0.0
    most: int = 6
    companions: bool = False


class Planner(Protocol):
    def plan(self, candidates: Candidates) -> Plan: ...


class SeedPlanner:
    """No planner at all: the seeds' order."""

    def plan(self, candidates: Candidates) -> Plan:
        return Plan(np.clip(candidates.signals["seed"], 0, 1), 1.0, 0.0, 0.0, 1.0)
