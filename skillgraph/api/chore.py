"""Work that a thread does in the background when asked, many askings at once."""

import threading
from collections.abc import Callable

from skillgraph.errors import SkillGraphError

_RETRY_SECONDS = 2.0


class Chore:
    """Runs `work` after `ask`, at most once in `pause` seconds, and again until it succeeds.

    `problem` is the last run's error, if it had one.
    """

    def __init__(self, work: Callable[[], None], pause: float) -> None:
        self.problem: str | None = None
        self._work = work
        self._pause = pause
        self._asked = self._done = 0
        self._hurry = self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="skillgraph-usage", daemon=True)
        self._thread.start()

    def ask(self, wait: float = 0.0) -> None:
        """With `wait`, cut the pause short and wait that long at most, unless the work is failing."""
        with self._changed:
            self._asked += 1
            mine = self._asked
            if wait and not self.problem:
                self._hurry = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._done >= mine or self.problem, wait)
            elif mine == self._done + 1:
                self._changed.notify_all()

    def stop(self, wait: float) -> None:
        """Do what was asked, if that takes no longer than `wait`."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join(wait)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._asked > self._done or self._stopping)
                asked, last, self._hurry = self._asked, self._stopping, False
            problem = self._attempt() if asked > self._done else None
            with self._changed:
                self.problem, self._done = problem, self._done if problem else asked
                self._changed.notify_all()
                if last:
                    return
                self._changed.wait_for(
                    lambda: self._stopping or self._hurry, _RETRY_SECONDS if problem else self._pause
                )

    def _attempt(self) -> str | None:
        try:
            self._work()
        except SkillGraphError as error:
            return str(error)
        except Exception as error:  # the thread must outlive it, and the problem must show
            return repr(error)
        return None
