"""A library in memory for the evolution loop, and simulated agents."""

import random
import re
from functools import cache

from skillgraph.evolve.allowance import Allowance
from skillgraph.evolve.bench import Bench, Remembering
from skillgraph.evolve.local_writer import LocalWriter
from skillgraph.evolve.loop import Loop
from skillgraph.evolve.options import Options
from skillgraph.evolve.state import State
from skillgraph.formats.tasks import Task
from skillgraph.graph.parse import parse
from skillgraph.graph.skill import Skill
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import load_encoder
from skillgraph.runs.environment import load_environment
from skillgraph.runs.runner import Runner
from skillgraph.settings import Settings


@cache
def encoder():
    return Remembering(load_encoder(Settings.load()))


def state_of(texts, locks=()):
    skills = {id: Skill.of(id, text) for id, text in texts.items()}
    snapshot = Snapshot.build(map(parse, skills.values()), encoder())
    return State(snapshot, lambda ids: {id: skills[id] for id in ids}, encoder(), locks)


class MemoryKeeper:
    """Stands in for the graph where a test is about the search and not about the store."""

    def __init__(self, state):
        self.state, self.versions, self.diagnoses, self.seats = state, 0, [], {}

    def texts(self):
        skills = self.state.skills(self.state.snapshot.rows)
        return {id: skill.files["SKILL.md"].data.decode() for id, skill in skills.items()}

    def head(self):
        return self.state

    def sides(self, seats):
        return self.seats

    def seat(self, sides):
        self.seats |= {case.seat: side for case, side in sides.items()}

    def declined(self):
        return set()

    def report(self, diagnosis):
        self.diagnoses.append(diagnosis)

    def record(self, trials, state):
        pass

    def commit(self, trials, state, exact):
        self.state = state.after([edit for trial in trials for edit in trial.edits])
        self.versions += 1
        return self.versions


def evolve(keeper, tasks, agent, writer=None, tell=lambda line: None, **options):
    """One run, with ten rollouts a task unless told otherwise. Returns its progress and what it spent."""
    options = Options(**{"rollouts": 10 * len(tasks)} | options)
    with Runner(load_environment(agent), cap=options.rollouts) as runner:
        bench = Bench(Allowance(runner, options.tokens), encoder(), options)
        return Loop(keeper, bench, list(map(Task, tasks)), tell).run(writer or LocalWriter()), runner.spend


def playbook_agent(wording):
    """Says the action of the first skill in its context, unless another distracts it."""

    def run(task, context, seed):
        actions = re.findall(r'the action is "([^"]+)"', context) or ["unanswerable"]
        luck = random.Random(task["task"] + "".join(actions))
        output = luck.choice(actions) if luck.random() < 0.5 else actions[0]
        fields = {"right": task["expected"], "said": output, "id": task["id"], "task": task["task"]}
        feedback = random.Random(task["id"]).choice(wording.split("|")).format(**fields)
        return {"reward": output.lower() == task["expected"], "output": output, "feedback": feedback}

    return run
