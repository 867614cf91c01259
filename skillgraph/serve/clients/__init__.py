"""The agents that have a prompt hook. Like the hook, these modules import only the standard library."""

from skillgraph.serve.clients.claude import CLAUDE
from skillgraph.serve.clients.client import Client
from skillgraph.serve.clients.codex import CODEX
from skillgraph.serve.clients.gemini import GEMINI

CLIENTS: dict[str, Client] = {client.name: client for client in (CLAUDE, CODEX, GEMINI)}
