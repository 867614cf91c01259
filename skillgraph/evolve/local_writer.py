"""The writer that needs no language model."""

from collections.abc import Iterator, Sequence

from skillgraph.evolve import routing
from skillgraph.evolve.candidates import Candidate
from skillgraph.evolve.diagnosis import Diagnosis
from skillgraph.evolve.lessons import Lessons
from skillgraph.evolve.state import State


class LocalWriter:
    """Deletes what measurably harms, adds routing rules, and writes lessons from what several tasks share."""

    name = "skillgraph evolve"

    def propose(self, diagnosis: Diagnosis, state: State) -> Iterator[Sequence[Candidate]]:
        for finding in diagnosis.pressing():
            rivals = list(routing.against_rules(finding, diagnosis, state))
            if finding.cause == "harmful":
                rivals += routing.against_harm(finding, diagnosis, state)
            elif finding.cause in ("routing", "unexplained"):
                rivals += routing.to_better_skills(finding, diagnosis)
            if finding.advice:
                rivals += Lessons(finding, diagnosis, state).candidates()
            yield rivals
