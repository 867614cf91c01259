"""Tell whether files and folders have changed, from their status alone."""

import os
import time
from dataclasses import dataclass, field

# A stamp that changes when any of the paths does, whether it can be trusted, and the paths.
Seal = tuple[int, bool, list[str]]

_MASK = 2**62 - 1
# A second change within one tick of a file system's clock leaves no trace, and the coarsest tick is this.
_TICK_NS = 2 * 10**9


@dataclass(slots=True)
class Watch:
    """Add a folder before it is listed, and a file before it is read."""

    paths: list[str] = field(default_factory=list)
    stamp: int = 0
    is_settled: bool = True

    def add(self, path: str) -> None:
        try:
            self.add_status(path, os.stat(path))
        except OSError:
            self.paths.append(path)

    def add_status(self, path: str, status: os.stat_result) -> None:
        self.paths.append(path)
        self.stamp = (self.stamp + _hash(status)) & _MASK
        self.is_settled &= abs(time.time_ns() - status.st_ctime_ns) > _TICK_NS

    def absorb(self, other: "Watch") -> None:
        self.paths += other.paths
        self.stamp = (self.stamp + other.stamp) & _MASK
        self.is_settled &= other.is_settled

    def seal(self) -> Seal:
        return self.stamp, self.is_settled, self.paths


def is_intact(seal: Seal) -> bool:
    stamp, is_settled, paths = seal
    for path in paths:
        try:  # noqa: SIM105, as `suppress` would take as long as the call
            stamp -= _hash(os.stat(path))
        except OSError:
            pass
    return is_settled and not stamp & _MASK


def _hash(status: os.stat_result) -> int:
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size))
