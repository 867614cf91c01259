"""A stand-in for agent.py that needs no model: it takes the action of the first skill that it is shown."""

import re


def run(task: dict, context: str, seed: int) -> dict:
    action = re.search(r'the action is "([^"]+)"', context)
    output = action[1] if action else "unanswerable"
    return {
        "reward": output == task["expected"],
        "output": output,
        "feedback": f'The right action was "{task["expected"]}".',
    }
