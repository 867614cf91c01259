"""Valid replies, by a digest of everything that was sent. No prompt is kept."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from skillgraph.settings import Settings

_SECONDS = 24 * 3600  # another model may come to be served under the same name
_IN_MEMORY = 4096
_FILE = "replies-1.sqlite"


class ReplyCache:
    """Holds every reply in memory, and the `durable` ones on disk too. A disk that fails is a miss."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._recent: dict[str, tuple[float, str]] = {}

    def get(self, key: str, durable: bool) -> str | None:
        row = self._recent.get(key)
        if row is None and durable:
            with suppress(sqlite3.Error, OSError), self._open() as disk:
                row = disk.execute("SELECT expires, reply FROM replies WHERE key = ?", (key,)).fetchone()
        return row[1] if row and row[0] > time.time() else None

    def put(self, key: str, reply: str, durable: bool) -> None:
        now = time.time()
        with self._lock:
            self._recent[key] = now + _SECONDS, reply
            if len(self._recent) > _IN_MEMORY:
                del self._recent[next(iter(self._recent))]
        if durable:
            with suppress(sqlite3.Error, OSError), self._open() as disk:
                disk.execute("DELETE FROM replies WHERE expires < ?", (now,))
                disk.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", (key, now + _SECONDS, reply))

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._settings.folder("llm") / _FILE, timeout=1)) as disk, disk:
            disk.executescript(
                "PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, expires REAL, reply TEXT);"
                "CREATE INDEX IF NOT EXISTS by_expiry ON replies (expires);"
            )
            yield disk
