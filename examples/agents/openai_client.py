"""Put a task's skill text in the system message of the OpenAI client.

    python examples/agents/openai_client.py examples/skills MODEL "Squash my last three commits"

OPENAI_API_KEY holds the key, and OPENAI_BASE_URL may name another server, such as vLLM.
"""

import sys

from openai import OpenAI

from skillgraph import SkillGraph

folder, model, task = sys.argv[1:]
context = SkillGraph.from_folder(folder).context(task)

reply = OpenAI().chat.completions.create(
    model=model,
    messages=[
        {"role": "system", "content": f"You are a careful assistant.\n\n{context.text}".strip()},
        {"role": "user", "content": task},
    ],
)
print(reply.choices[0].message.content)
