"""The private Neo4j server, which serves a user who has named no other."""

from skillgraph.store.private.release import Release
from skillgraph.store.private.server import Address, PrivateServer

__all__ = ["Address", "PrivateServer", "Release"]
