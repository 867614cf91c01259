"""The writer that needs no language model."""

from collections.abc import Iterator, Sequence

from skillgraph.evolve import routing
from skillgraph.evolve.candidates import Candidate
from skillgraph.evolve.diagnosis import Diagnosis
from skillgraph.evolve.lessons import Lessons, cues
from skillgraph.evolve.state import State


class LocalWriter:
    """Deletes what measurably harms, adds routing rules, and writes lessons from what several tasks share."""

    def propose(self, diagnosis: Diagnosis, state: State) -> Iterator[Sequence[Candidate]]:
        knowledge = [each for each in diagnosis.pressing() if each.cause not in ("routing", "unexplained")]
        for finding in knowledge:
            rivals = list(routing.against_rules(finding, diagnosis, state))
            if finding.advice:
                rivals += Lessons(finding, diagnosis, state).candidates()
            if finding.cause == "harmful":
                rivals += routing.against_harm(finding, diagnosis, state)
            yield rivals
        yield list(cues(diagnosis, state))
        for finding in diagnosis.pressing()[len(knowledge) :]:
            yield [
                *routing.against_rules(finding, diagnosis, state),
                *routing.to_better_skills(finding, diagnosis),
            ]
