"""An OpenAI-compatible server on loopback that answers from a script."""

import json
import math
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def kind(self):
        """The name of the reply type that was asked for."""
        return self.body["response_format"]["json_schema"]["name"]

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Reply:
    """`content` is JSON to send, or raw text. `chances` are those of the words its first value could be.

    With a `status` other than 200, `content` is the error's message. `raw` replaces the whole body.
    """

    content: object = ""
    chances: dict | None = None
    status: int = 200
    finish: str = "stop"
    delay: float = 0.0
    headers: dict = field(default_factory=dict)
    raw: bytes | None = None

    def body(self, call):
        if self.raw is not None:
            return self.raw
        if self.status != 200:
            return json.dumps({"error": {"message": self.content, "code": self.status}}).encode()
        text = self.content if isinstance(self.content, str | None) else json.dumps(self.content)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": self.finish}
        if self.chances:
            before, word, after = re.fullmatch(r'(.*?: ")(\w+)(.*)', text).groups()
            top = [{"token": token, "logprob": math.log(p)} for token, p in self.chances.items()]
            chosen = {"token": word, "logprob": math.log(self.chances[word]), "top_logprobs": top}
            choice["logprobs"] = {
                "content": [{"token": before, "logprob": 0}, chosen, {"token": after, "logprob": 0}]
            }
        usage = {"prompt_tokens": len(call.prompt) // 4, "completion_tokens": len(text or "") // 4}
        return json.dumps({"choices": [choice], "usage": usage}).encode()


class ScriptedServer:
    """`script(call)` gives a Reply, or just its content. If it raises, so does leaving the `with` block."""

    def __init__(self, script):
        self.script = script
        self.calls = []
        self._errors = []
        self._closing = threading.Event()
        scripted = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
                reply = scripted._answer(call)
                if scripted._closing.wait(reply.delay):
                    return
                content = reply.body(call)
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(content), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def settings(self):
        return {"llm_url": self.url, "llm_model": "scripted"}

    @property
    def environment(self):
        return {f"SKILLGRAPH_{name.upper()}": value for name, value in self.settings.items()}

    def _answer(self, call):
        self.calls.append(call)
        try:
            reply = self.script(call)
        except Exception as error:
            self._errors.append(error)
            return Reply("the script has no reply for this prompt", status=400)
        return reply if isinstance(reply, Reply) else Reply(reply)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]
