"""What skillgraph calls of the package tau2, with the requests and the simulated agent of examples/intents.

Copy it to `tau2.py`, beside `examples`.
"""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace as Bag

INTENTS = Path(__file__).parent / "examples" / "intents"
TextRunConfig = Bag
sys.modules[f"{__name__}.runner"] = sys.modules[__name__]


class Scenario(Bag):
    def model_copy(self, deep):
        return self


def get_tasks(domain, task_split_name, task_ids=None):
    lines = map(json.loads, (INTENTS / f"{task_split_name}.jsonl").read_text().splitlines())
    return [
        Scenario(id=line["id"], line=line, user_scenario=Bag(instructions=line["task"]))
        for line in lines
        if task_ids is None or line["id"] in task_ids
    ]


def build_text_orchestrator(config, scenario, *, seed):
    return Bag(agent=Bag(domain_policy=""), line=scenario.line)


def run_simulation(orchestrator):
    agent = runpy.run_path(str(INTENTS / "simulated.py"))["run"]
    reward = float(agent(orchestrator.line, orchestrator.agent.domain_policy, 0)["reward"])
    verdict = Bag(reward=reward, model_dump_json=lambda **_: "{}")
    return Bag(termination_reason=Bag(value="user_stop"), reward_info=verdict, messages=[])
