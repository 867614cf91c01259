"""Each way to ask for a context, as a function of the task."""

import http.client
import json
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import mcp
from anyio.from_thread import start_blocking_portal

COMMAND = str(Path(sys.executable).with_name("skillgraph"))

# The least that any tool with this encoder must do on a cold start.
_EMBED = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime
from tokenizers import Tokenizer
tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.no_padding()
ids = np.array([tokenizer.encode(sys.argv[3]).ids])
session = onnxruntime.InferenceSession(sys.argv[2])
session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0})
"""


def _run(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def load_and_embed(tokenizer, model):
    return lambda task: _run(sys.executable, "-c", _EMBED, tokenizer, model, task)


def command_line(library):
    return lambda task: _run(COMMAND, "context", "--skills", library, "--", task)


@contextmanager
def hook(library):
    def ask(task):
        payload = {
            "session_id": uuid.uuid4().hex,
            "cwd": ".",
            "hook_event_name": "UserPromptSubmit",
            "prompt": task,
        }
        return _run(COMMAND, "hook", "claude", "--skills", library, stdin=json.dumps(payload))

    try:
        yield ask
    finally:
        _run(COMMAND, "hook", "stop")


@contextmanager
def over_http(library):
    """Also gives the server's process id."""
    command = [COMMAND, "serve", "--skills", library, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = urlsplit(json.loads(server.stdout.readline())["url"]).netloc
            connection = http.client.HTTPConnection(address)

            def ask(task):
                connection.request(
                    "POST",
                    "/context",
                    json.dumps({"task": task}).encode(),
                    {"Content-Type": "application/json"},
                )
                return json.loads(connection.getresponse().read())["text"]

            yield ask, server.pid
        finally:
            server.terminate()


@contextmanager
def over_mcp(library, home):
    arguments = ["mcp", "--skills", str(library)]
    server = mcp.StdioServerParameters(command=COMMAND, args=arguments, env={"SKILLGRAPH_HOME": home})
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(mcp.Client(server)) as client:
        yield lambda task: portal.call(client.call_tool, "get_context", {"task": task})
