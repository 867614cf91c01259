"""Put an ASGI application on a port, behind the guard."""

import os
import signal
import socket
from collections.abc import Callable, Collection

from pydantic import SecretStr
from starlette.types import ASGIApp

from skillgraph.errors import InputError, SettingsError
from skillgraph.serve.guard import Guard, is_loopback


class Listener:
    """The address is checked at once, so that a mistake shows before a library is indexed."""

    def __init__(self, host: str, port: int, token: SecretStr | None, names: Collection[str] = ()) -> None:
        self._host = host.strip("[]")
        self._port = port
        self._token = token.get_secret_value().strip() if token else None
        self._names = names
        if not (is_loopback(self._host) or self._token):
            raise SettingsError(
                f"Other machines can reach {host}, so it needs a token. "
                "Set SKILLGRAPH_SERVE_TOKEN to a long secret, or leave out --host."
            )
        self._bind().close()

    def _bind(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            bound = socket.create_server((self._host, self._port), family=family, backlog=2048)
        except (OSError, TypeError, UnicodeError) as error:
            code = getattr(error, "errno", None) or 0
            raise InputError(
                f"Cannot listen on {self._host}:{self._port}: {os.strerror(code) if code > 0 else error}. "
                "Choose another --port or --host."
            ) from error
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return bound

    def run(self, app: ASGIApp, announce: Callable[[str], None]) -> None:
        """Serve until SIGINT or SIGTERM, and give `announce` the URL once connections are accepted."""
        import uvicorn

        config = uvicorn.Config(
            Guard(app, is_loopback(self._host), self._token, self._names),
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,  # longer than clients keep theirs, so that none sends into a closing one
            timeout_graceful_shutdown=10,
        )
        # uvicorn raises the signal again when it has stopped, and callers still have records to write.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with self._bind() as bound:
            host = f"[{self._host}]" if ":" in self._host else self._host
            announce(f"http://{host}:{bound.getsockname()[1]}")
            uvicorn.Server(config).run([bound])
