"""Vectors for a library: the encoder's own for policies, cheap static ones for the layers below."""

import re
import sqlite3
from collections.abc import Callable, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from skillgraph.graph.skill import digest
from skillgraph.graph.units import Tree
from skillgraph.models.encoders import Encoder, EncoderWrapper, Vectors, normalise
from skillgraph.progress import track
from skillgraph.settings import Settings

_BATCH = 256  # texts between two writes to the cache
_HANDED = 64  # texts that go to the other thread at once
_WORD = re.compile(r"[^\W_]+|\S")
_UNIT_CHARS = 1_000  # of a unit's text, for its static vector


class CachedEncoder(EncoderWrapper):
    """Remembers vectors by the digest of their text, across folders and graphs. Not for tasks."""

    def __init__(self, settings: Settings, encoder: Encoder) -> None:
        super().__init__(encoder)
        self._path = settings.folder("vectors") / f"{digest(encoder.name)[:16]}.sqlite"

    def encode(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return self._encoder.encode(texts)
        try:
            with closing(sqlite3.connect(self._path, timeout=30)) as database:
                return self._through(database, texts)
        except sqlite3.Error:  # a damaged cache or a full disk costs only time
            with suppress(OSError):
                self._path.unlink()
            return self._encoder.encode(texts)

    def _through(self, database: sqlite3.Connection, texts: Sequence[str]) -> Vectors:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (digest TEXT PRIMARY KEY, vector BLOB)")
        keys = [digest(text) for text in texts]
        found: dict[str, bytes] = {}
        # One statement for many rows, since each step waits for the interpreter's lock while skills are read.
        for start in range(0, len(keys), _BATCH):
            batch = dict(zip(keys[start : start + _BATCH], texts[start : start + _BATCH], strict=True))
            held = database.execute(
                f"SELECT digest, vector FROM vectors WHERE digest IN ({_marks('?', batch)})", list(batch)
            )
            found |= {key: vector for key, vector in held if _sound(vector)}
            if missing := [key for key in batch if key not in found]:
                vectors = self._encoder.encode([batch[key] for key in missing])
                new = dict(zip(missing, map(bytes, vectors), strict=True))
                with database:
                    values = list(chain.from_iterable(new.items()))
                    database.execute(f"INSERT OR REPLACE INTO vectors VALUES {_marks('(?, ?)', new)}", values)
                found |= new
        return np.frombuffer(b"".join(found[key] for key in keys), np.float32).reshape(len(keys), -1)


def _marks(mark: str, items: Sized) -> str:
    return ", ".join([mark] * len(items))


def _sound(stored: object) -> bool:
    """SQLite keeps no checksums, but a damaged vector has lost its length of 1."""
    if not isinstance(stored, bytes) or len(stored) % 4:
        return False
    vector = np.frombuffer(stored, np.float32)
    with np.errstate(all="ignore"):
        return bool(abs(vector @ vector - 1) < 1e-4)


class Embedding:
    """Embeds texts on another thread while the caller goes on reading skills."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._thread = ThreadPoolExecutor(1, "embedding")
        self._rows: list[Vectors | None] = []
        self._waiting: list[str] = []
        self._batches: list[Future[Vectors]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._thread.shutdown(cancel_futures=True)

    def add(self, text: str, known: Vectors | None) -> None:
        self._rows.append(known)
        if known is None:
            self._waiting.append(text)
        if len(self._waiting) == _HANDED:
            self._submit()

    def _submit(self) -> None:
        if self._batches and self._batches[0].done():
            self._batches[0].result()  # a model that cannot be loaded ends the build now
        self._batches.append(self._thread.submit(self._encoder.encode, self._waiting))
        self._waiting = []

    def vectors(self) -> Vectors:
        """One row for each text that was added, in order."""
        if self._waiting:
            self._submit()
        batches = track(self._batches, f"Embedding, {_HANDED} at a time", len(self._batches), least=4)
        fresh = chain.from_iterable([batch.result() for batch in batches])
        rows = [next(fresh) if row is None else row for row in self._rows]
        return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)


class UnitEmbedder:
    """A unit's static vector is a weighted sum of the encoder's vectors for its tokens, each read alone.

    That lies in the encoder's space, so it can be compared with a task's vector, and costs far
    less than running the model over the unit. What all lone tokens have in common is taken out, and
    rarer tokens, which a tokenizer numbers later, weigh more.
    """

    def __init__(self, settings: Settings, encoder: Encoder) -> None:
        self._encoder = encoder if isinstance(encoder, CachedEncoder) else CachedEncoder(settings, encoder)

    @cached_property
    def _table(self) -> tuple[Vectors, np.ndarray[Any, np.dtype[np.bool_]]]:
        size = self._encoder.tokenizer.get_vocab_size()
        return np.zeros((size, self._encoder.dimensions), np.float32), np.zeros(size, bool)

    @cached_property
    def _common(self) -> Vectors:
        size = len(self._table[1])
        return np.asarray(self._lone(np.linspace(size // 10, size - 1, 64).astype(int)).mean(axis=0))

    @cached_property
    def _tokens(self) -> Callable[[str], list[int]]:
        """Token ids by word. Words repeat so often that this is quicker than tokenizing whole texts."""
        tokenizer = self._encoder.tokenizer
        return lru_cache(300_000)(lambda word: tokenizer.encode(word, add_special_tokens=False).ids)

    def _lone(self, tokens: np.ndarray[Any, Any]) -> Vectors:
        decode = self._encoder.tokenizer.decode
        return self._encoder.encode([decode([token]).removeprefix("##") for token in tokens.tolist()])

    def vectors(self, tree: Tree, policy: Vectors) -> Vectors:
        """One row for each of the tree's units; the first is `policy`."""
        texts = [f"{tree.units[unit.under].title} {unit.text[:_UNIT_CHARS]}" for unit in tree.units[1:]]
        split = (chain.from_iterable(map(self._tokens, _WORD.findall(text))) for text in texts)
        rows: list[list[int]] = [[], *map(list, split)]
        counts = csr_array(
            (
                np.ones(sum(map(len, rows)), np.float32),
                np.array([token for row in rows for token in row], np.int64),
                np.cumsum([0, *map(len, rows)]),
            ),
            shape=(len(rows), len(self._table[1])),
        )
        counts.sum_duplicates()
        counts.data = np.sqrt(counts.data)
        table, filled = self._table
        new = np.unique(counts.indices[~filled[counts.indices]])
        if len(new):
            rarity = new / (new + len(filled) / 6)
            table[new] = (self._lone(new) - self._common) * rarity[:, None] ** 2
            filled[new] = True
        # A share of the policy says which skill a bare step belongs to, and keeps an empty unit off zero.
        return normalise(normalise(counts @ table) + 0.3 * policy)
