"""Copy every :Skillgraph node, and the edges between them, to a file and back."""

import uuid
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from neo4j import time

from skillgraph.errors import ConflictError, StoreError
from skillgraph.formats import backup as file
from skillgraph.progress import bar
from skillgraph.store.connection import Head, Rows, Store, Tx, lock_head
from skillgraph.store.migrations import pending

_TIMES: dict[str, Any] = {
    kind.__name__: kind for kind in (time.DateTime, time.Date, time.Time, time.Duration)
}
_LINES_AT_ONCE = 2_000
_BYTES_AT_ONCE = 8 * 2**20


@dataclass(frozen=True)
class Archive:
    path: str
    version: int
    nodes: int
    edges: int


def back_up(store: Store, path: Path) -> Archive:
    """Holds the lock throughout, so the file is of one version. Readers go on; writers wait."""
    migrations = store.applied()

    def dump(tx: Tx, head: Head) -> Archive:
        numbers: dict[str, int] = {}
        edges = 0
        with (
            file.writing(path, {"head": head._asdict(), "migrations": migrations}) as write,
            bar("Backing up", None) as advance,
        ):
            for element, labels, properties in tx.stream("store/dump_nodes"):
                numbers[element] = len(numbers)
                write(["node", labels, _encoded(properties)])
                advance(1)
            for kind, start, end, properties in tx.stream("store/dump_edges"):
                if (
                    start in numbers and end in numbers
                ):  # or it was written meanwhile, by one who needs no lock
                    write(["edge", kind, numbers[start], numbers[end], _encoded(properties)])
                    edges += 1
        return Archive(str(path), head.number, len(numbers), edges)

    return store.locked(dump)


def restore(store: Store, path: Path) -> Archive:
    """Into an empty graph only. The head is marked until the end, so that nothing uses a part."""
    header, total = file.verify(path)
    pending(header["migrations"], "The backup's database")
    attempt = uuid.uuid4().hex

    def begin(tx: Tx) -> None:
        if not lock_head(tx).get("restoring") and tx.run("store/any_content"):
            raise ConflictError(
                f"There is already a graph in {store.driver.name}, which a restore never "
                "overwrites. Restore into an empty server, or set SKILLGRAPH_HOME to a new folder."
            )
        tx.run("store/set_head", changes={"restoring": attempt})

    def step(name: str, parameters: dict[str, Any], mark: int | None, tx: Tx) -> Rows:
        head = lock_head(tx)
        if head.get("restoring") != attempt or (
            mark is not None and head.get("restored") == f"{attempt}:{mark}"
        ):
            raise StoreError("This restore was interrupted, or another has taken over. Run it again.")
        tx.run("store/set_head", changes={"restored": f"{attempt}:{mark}"})
        return tx.run(name, **parameters)

    store.transact(begin)
    while store.transact(partial(step, "store/clear_content", {}, None))[0]["deleted"]:
        pass  # what an interrupted restore left
    elements: list[str] = []
    with bar("Restoring", total) as advance:
        for mark, lines in enumerate(_batches(path)):
            if lines[0][0] == "node":
                nodes = {"nodes": [[labels, *_decoded(properties)] for _, labels, properties in lines]}
                elements += store.transact(partial(step, "store/load_nodes", nodes, mark))[0]["elements"]
            else:
                edges = [
                    [kind, elements[a], elements[b], _decoded(values, False)[0]]
                    for _, kind, a, b, values in lines
                ]
                store.transact(partial(step, "store/load_edges", {"edges": edges}, mark))
            advance(len(lines))
    saved = header["head"]
    head = {name: saved[name] for name in ("evidence", "token", "encoder")} | {"latest": saved["number"]}
    head |= {"graph": attempt, "restoring": None, "restored": None, "settled": -1}
    store.transact(partial(step, "store/set_head", {"changes": head}, None))
    store.settle()
    return Archive(str(path), saved["number"], len(elements), total - len(elements))


def _batches(path: Path) -> Iterator[list[file.Line]]:
    """Runs of nodes, then of edges, that fit a transaction."""
    batch: list[file.Line] = []
    size = 0
    for line in file.records(path):
        if batch and (line[0] != batch[0][0] or len(batch) >= _LINES_AT_ONCE or size > _BYTES_AT_ONCE):
            yield batch
            batch, size = [], 0
        batch.append(line)
        values = (value.get("bytes") if isinstance(value, dict) else value for value in line[-1].values())
        size += sum(len(value) for value in values if isinstance(value, str))
    if batch:
        yield batch


def _encoded(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: _encode(name, value) for name, value in properties.items()}


def _encode(name: str, value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | bytearray):
        return {"bytes": b64encode(value).decode()}
    if isinstance(value, list):
        if name.endswith("embedding") and value and isinstance(value[0], float):
            exact = np.array(value)
            if (
                ((vector := exact.astype("<f4")) == exact).all()
                and vector.any()
                and np.isfinite(vector).all()
            ):
                return {"float32": b64encode(vector.tobytes()).decode()}
        return [_encode(name, item) for item in value]
    if type(value) in _TIMES.values():
        return {type(value).__name__: value.iso_format()}
    raise StoreError(
        f"A backup cannot hold the {type(value).__name__} in the property {name}. Remove that property."
    )


def _decoded(properties: dict[str, Any], node: bool = True) -> tuple[dict[str, Any], list[list[Any]]]:
    """A node's vectors come apart from its other properties, since Neo4j stores them in half the room."""
    values = {name: _decode(value) for name, value in properties.items()}
    names = [
        name for name, value in properties.items() if node and isinstance(value, dict) and "float32" in value
    ]
    vectors = [[name, values.pop(name)] for name in names]
    return values, vectors


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, text),) = value.items()
    if kind == "bytes":
        return b64decode(text)
    return (
        np.frombuffer(b64decode(text), "<f4").tolist()
        if kind == "float32"
        else _TIMES[kind].from_iso_format(text)
    )
