"""Give an agent of the OpenAI Agents SDK its task's skill text, and a tool for the parts left out.

    pip install openai-agents
    python examples/agents/agents_sdk.py examples/skills MODEL "Squash my last three commits"

OPENAI_API_KEY holds the key, and OPENAI_BASE_URL may name another server, such as vLLM.
"""

import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from skillgraph import SkillGraph

set_tracing_disabled(True)  # by default the SDK uploads each run, skill text included

folder, model, task = sys.argv[1:]
graph = SkillGraph.from_folder(folder)


@function_tool
def expand(unit: str) -> str:
    """Read the whole text of a skill, or of a part that your instructions left out, by its id."""
    return graph.expand(unit)


agent = Agent(
    name="Assistant",
    instructions=f"You are a careful assistant.\n\n{graph.context(task).text}".strip(),
    model=OpenAIChatCompletionsModel(model, AsyncOpenAI()),
    tools=[expand],
)
print(Runner.run_sync(agent, task).final_output)
